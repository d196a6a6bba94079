import copy
import inspect
import pickle
from datetime import UTC, datetime

import pytest

import teamster as t
from teamster.model import errors

SAMPLES = [
    (t.TeamsterError("base"), "base"),
    (t.InvalidConfiguration("bad", option="cwd"), "bad"),
    (t.InvalidRequest("bad"), "bad"),
    (t.UnsupportedFeature("x", "resume", "too old"), "x does not support resume: too old"),
    (t.SessionBusy("busy"), "busy"),
    (t.SessionClosed("closed"), "closed"),
    (t.ReaderLagged(2 << 20), "2 MiB"),
    (t.NotInstalled("x", "npm i x", ["/a"]), "Install it with: npm i x"),
    (t.SpawnFailed("x", "/x", "denied"), "/x: denied"),
    (t.AuthRequired("x", ["x login", "x key"]), "x login or x key"),
    (t.HandshakeTimeout("x", 1.5, "hm\n"), "1.5 s: hm"),
    (t.ResumeFailed("x", "token", "gone"), "'token': gone"),
    (t.ProtocolFailed("x", "odd"), "x: odd"),
    (t.GuardFailed("x", t.ToolCall("id", command="rm a")), "x: ran 'rm a' although it was not allowed"),
    (t.ProcessExited("x", -9, "oom"), "signal 9: oom"),
    (t.StoreFailed("full"), "full"),
    (t.RollbackConflict(["a"]), "has changed 'a'"),
    (t.HookBlocked("stop", "no"), "stop hook: no"),
    (t.MissingExtra("tools", "this"), 'pip install "teamster[tools]"'),
    (t.InvalidOutput("$.a: missing", "{}"), "$.a: missing"),
    (t.TurnFailed("no", status=500), "no"),
    (t.RateLimited("slow", status=429, resets_at=datetime(2026, 1, 1, tzinfo=UTC)), "slow"),
]


def test_every_error_class_has_a_sample():
    classes = {kind for _, kind in inspect.getmembers(errors, inspect.isclass) if issubclass(kind, Exception)}
    assert {type(error) for error, _ in SAMPLES} == classes


@pytest.mark.parametrize(("error", "words"), SAMPLES)
def test_an_error_keeps_its_facts_when_pickled_or_copied(error, words):
    error.result = t.TurnResult("turn", t.StopReason.FAILED, "partial")
    assert isinstance(error, t.TeamsterError)
    assert words in str(error)
    for twin in (pickle.loads(pickle.dumps(error)), copy.copy(error)):
        assert (type(twin), str(twin), vars(twin)) == (type(error), str(error), vars(error))
