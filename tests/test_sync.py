"""The blocking face: the same calls as the async one, from any thread."""

import asyncio
import contextlib
import contextvars
import inspect
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import psutil
import pytest

import teamster
from teamster import (
    Agent,
    Allow,
    InvalidConfiguration,
    InvalidRequest,
    RequestOpened,
    SessionClosed,
    StopReason,
    TextDelta,
    TurnEnded,
    TurnFailed,
    sync,
)
from teamster.sync.bridge import Bridge
from teamster.testing import Fail, Pause, RunCommand
from tests.platforms import WINDOWS, needs_fork

SYNTHETIC_AGENT = Path(__file__).with_name("synthetic_agent.py")
RENAMED = {
    "aclose": "close",
    "__aenter__": "__enter__",
    "__aexit__": "__exit__",
    "__aiter__": "__iter__",
    "__anext__": "__next__",
}


def members(kind):
    """By their blocking names."""
    names = (name for name in dir(kind) if not name.startswith("_") or name in (*RENAMED, *RENAMED.values()))
    return {RENAMED.get(name, name): inspect.getattr_static(kind, name) for name in names}


def shape(member):
    if isinstance(member, property):
        return "property", shape(member.fget), member.fset is None
    if isinstance(member, classmethod):
        return "classmethod", shape(member.__func__)
    signature = inspect.signature(member)
    parameters = [(each.name, each.kind, each.default, each.annotation) for each in signature.parameters.values()]
    return parameters, signature.return_annotation.replace("Opening", "Session").replace("AsyncIterator", "Iterator")


@pytest.mark.parametrize("name", sync.__all__)
def test_the_faces_have_the_same_members_and_signatures(name):
    blocking, original = members(getattr(sync, name)), members(getattr(teamster, name))
    assert sorted(blocking) == sorted(original)
    for member in original:
        assert shape(blocking[member]) == shape(original[member]), member
        assert not inspect.iscoroutinefunction(blocking[member])


def test_the_runtimes_are_made_alike():
    assert shape(sync.Runtime.__init__) == shape(teamster.Runtime.__init__)


def wrappers():
    for kind in (sync.Runtime, sync.Session):
        for name, member in members(kind).items():
            if inspect.isfunction(member) and not name.startswith("_") and name != "close":
                yield pytest.param(kind, name, id=f"{kind.__name__}.{name}")


@pytest.mark.parametrize(("kind", "name"), list(wrappers()))
def test_every_argument_is_passed_on(kind, name):
    original = getattr(teamster, kind.__name__)
    wrapper = object.__new__(kind)
    wrapper._async = mock.Mock(original, **{name: mock.Mock()})
    wrapper._bridge = mock.Mock(wait=lambda function, /, *args, **keywords: function(*args, **keywords))
    wrapper._bridge.call = wrapper._bridge.wait
    signature = inspect.signature(getattr(original, name))
    given = {parameter: object() for parameter in list(signature.parameters)[1:]}
    getattr(wrapper, name)(**given)
    passed = getattr(wrapper._async, name).call_args
    assert signature.bind(None, *passed.args, **passed.kwargs) == signature.bind(None, **given)


@pytest.fixture
def synthetic(executable):
    return Agent.acp("synthetic", executable(SYNTHETIC_AGENT))


@pytest.fixture
def session(synthetic, tmp_path):
    with sync.Runtime() as runtime, runtime.open(synthetic, cwd=tmp_path) as session:
        yield session


@contextlib.contextmanager
def mocked(script, **options):
    with sync.Runtime.with_mock(script) as runtime, runtime.open("claude", cwd=".", **options) as session:
        yield session


def numbers(events):
    return [int(event.text.split()[1]) for event in events if isinstance(event, TextDelta)]


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_stream_crosses_threads_by_the_batch(session):
    with (
        mock.patch.object(Bridge, "wait", autospec=True, side_effect=Bridge.wait) as wait,
        session.stream("flood 5000") as turn,
    ):
        assert numbers(turn) == list(range(5000))
    assert turn.result.stop == StopReason.COMPLETED
    assert wait.call_count < 500


def test_leaving_the_loop_and_coming_back_loses_nothing(session):
    session.prompt("flood 2000")
    seen = []
    while not any(isinstance(event, TurnEnded) for event in seen):
        for count, event in enumerate(session.events):
            seen.append(event)
            if count == 7 or isinstance(event, TurnEnded):
                break
        if len(seen) > 100:
            seen += session.events.take_ready()
    assert numbers(seen) == list(range(2000))


def test_leaving_a_stream_cancels_its_turn(session):
    with session.stream("fault stall") as turn:
        next(event for event in turn if isinstance(event, TextDelta))
    assert turn.result.stop == StopReason.CANCELLED
    assert session.run("hello").text == "t002 ok"


def test_threads_share_a_session(session):
    with ThreadPoolExecutor(8) as pool:
        texts = [result.text for result in pool.map(session.run, ["hello"] * 24)]
    assert sorted(texts) == [f"t{number:03d} ok" for number in range(1, 25)]


def test_closing_from_another_thread_frees_a_waiting_call():
    pause = Pause()
    with ThreadPoolExecutor() as pool, sync.Runtime.with_mock({"": [pause]}) as runtime:
        session = runtime.open("claude", cwd=".")
        reading, running = pool.submit(list, session.events), pool.submit(session.run, "go")
        assert pause.reached.wait(20)
        runtime.close()
        assert [event.stop for event in reading.result(20) if isinstance(event, TurnEnded)] == ["cancelled"]
        assert isinstance(running.exception(20), SessionClosed) or running.result().stop == StopReason.CANCELLED


async def test_it_works_inside_a_running_event_loop(anyio_backend, synthetic, tmp_path):
    with sync.Runtime() as runtime, runtime.open(synthetic, cwd=tmp_path) as session:
        assert session.run("hello").text == "t001 ok"


def test_a_handler_may_call_the_session_and_sees_the_openers_context():
    user, seen = contextvars.ContextVar("user"), []

    def handler(request):
        seen.append((user.get(), session.requests == (request,)))
        session.cancel()
        return Allow()

    user.set("ada")
    with mocked({"": [RunCommand("ls"), "Done."]}, on_request=handler) as session:
        assert session.run("go").stop == StopReason.CANCELLED
    assert seen == [("ada", True)]


def test_a_request_is_answered_from_the_loop_over_events():
    with mocked({"": [RunCommand("ls"), "Done."]}, on_request="manual") as session, session.stream("go") as turn:
        assert [session.answer(event.request.id, Allow()) for event in turn if isinstance(event, RequestOpened)] == [
            True
        ]
    assert (turn.result.text, turn.result.denied) == ("Done.", ())


def test_errors_come_out_as_they_are():
    with mocked({"": [Fail(message="no luck")]}) as session:
        with pytest.raises(TurnFailed, match="no luck"):
            session.run("go")
        with pytest.raises(InvalidRequest, match="empty"):
            session.stream(" ")
        with pytest.raises(InvalidRequest, match="first: with session"):
            next(session.stream("go"))
    with sync.Runtime() as runtime, pytest.raises(InvalidConfiguration, match="unknown agent"):
        runtime.open("nobody", cwd=".")


def test_closing_leaves_no_thread_and_the_events_can_still_be_read(synthetic, tmp_path):
    threads, children = set(threading.enumerate()), set(psutil.Process().children())
    with sync.Runtime() as runtime:
        session = runtime.open(synthetic, cwd=tmp_path)
        events = session.events
        session.run("flood 3")
    runtime.close()
    assert session.closed
    assert numbers(events) == [0, 1, 2]
    with pytest.raises(SessionClosed):
        session.run("hello")
    with pytest.raises(SessionClosed):
        runtime.open(synthetic, cwd=tmp_path)
    assert set(psutil.Process().children()) <= children
    until(lambda: set(threading.enumerate()) <= threads)


@pytest.fixture
def script(synthetic, tmp_path):
    """Starts a program that has an open `session` and never closes it."""
    start = f"""
        import os, signal, sys, threading
        from teamster import *
        from teamster.sync import Runtime
        session = Runtime().open(Agent.acp("synthetic", {str(synthetic.path)!r}), cwd=".")
    """
    with contextlib.ExitStack() as stack:

        def run(body):
            command = [
                sys.executable,
                "-u",
                "-Werror::ResourceWarning",
                "-c",
                textwrap.dedent(start) + textwrap.dedent(body),
            ]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            child = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, text=True, **pipes))
            stack.callback(child.kill)
            return child

        yield run


def test_a_script_that_never_closes_exits_and_leaves_no_process(script):
    child = script("""
        session.prompt("fault stall")
        threading.Thread(target=list, args=[Runtime.with_mock([]).open("claude", cwd=".").events], daemon=True).start()
        print("open")
        input()
    """)
    assert child.stdout.readline() == "open\n"
    started = psutil.Process(child.pid).children(recursive=True)
    assert child.communicate("\n", timeout=30) == ("", "")
    assert child.returncode == 0
    assert started
    assert [process for process in started if process.is_running()] == []


@pytest.mark.parametrize(
    "wait", ['session.run("fault stall")', 'with session.stream("fault stall") as turn: list(turn)']
)
def test_ctrl_c_cancels_the_turn_and_the_session_goes_on(script, wait):
    child = script(f"""
        events = session.events
        def report():
            print(next(e.type for e in events if isinstance(e, TextDelta)))
            if {WINDOWS}:  # which also gives Ctrl-C to a thread of its own
                signal.raise_signal(signal.SIGINT)
        threading.Thread(target=report).start()
        try:
            {wait}
        except KeyboardInterrupt:
            print(next(e.stop for e in events if isinstance(e, TurnEnded)))
        print(session.run("hello").text)
    """)
    assert child.stdout.readline() == "text_delta\n"
    if not WINDOWS:
        child.send_signal(signal.SIGINT)
    assert child.communicate(timeout=30) == ("cancelled\nt002 ok\n", "")


@needs_fork
def test_a_forked_child_is_refused_and_leaves_the_parents_agent_alone(script):
    child = script("""
        if os.fork() == 0:
            signal.alarm(20)  # so that a hang leaves no process
            try:
                session.run("hello")
            except SessionClosed as error:
                sys.exit(print(error))
        os.wait()
        print(session.run("hello").text)
    """)
    refusal, answer = child.communicate(timeout=30)[0].splitlines()
    assert "after a fork" in refusal
    assert answer == "t001 ok"


def test_past_max_awake_a_session_sleeps_and_its_prompt_wakes_it():
    with sync.Runtime.with_mock("Hello.", max_awake=1) as runtime:
        first, second = (runtime.open("claude", cwd=".") for _ in range(2))
        assert (first.asleep, second.asleep) == (True, False)
        assert first.run("Hi").text == "Hello."
        assert (first.asleep, second.asleep) == (False, True)
        first.sleep()
        assert first.asleep
    with pytest.raises(InvalidConfiguration, match="max_awake"):
        sync.Runtime(max_awake=0)


def test_another_runtime_answers_a_request_that_outlived_its_holder(tmp_path):
    store = teamster.SqliteStore(tmp_path / "s.db")
    script = {"": [RunCommand("make"), "Made."]}
    with sync.Runtime.with_mock(script, store=store) as first:
        session = first.open("claude", cwd=".", session_id="job", on_request="manual")
        session.prompt("Build")
        request = next(event.request for event in session.events if isinstance(event, RequestOpened))
    with ThreadPoolExecutor() as pool, sync.Runtime.with_mock(script, store=store) as second:
        attached = second.attach("job")
        everything = pool.submit(list, attached.subscribe())
        assert (attached.id, attached.status(), attached.requests()) == ("job", "needs_input", (request,))
        assert [attached.answer(request.id, Allow()) for _ in range(2)] == [True, False]
        reopened = second.reopen("job")
        next(event for event in attached.subscribe() if isinstance(event, TurnEnded) and event.stop == "completed")
        assert reopened.history()[-2].tool.status == "completed"
        delivery = attached.prompt("Again")
        next(each for each in attached.subscribe() if isinstance(each, RequestOpened) and each.request != request)
        attached.cancel(turn_id=delivery.turn_id)
        assert attached.requests() == ()
    stops = [event.stop for event in everything.result() if isinstance(event, TurnEnded)]
    assert stops == ["cancelled", "completed", "cancelled"]
    asyncio.run(store.aclose())
