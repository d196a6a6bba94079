"""Subclasses written from the last release's manual keep working."""

import runpy
import sys
from pathlib import Path

import pytest

from teamster import Agent, Capability, Profile, Runtime
from teamster.testing.store_contract import StoreContract
from teamster.wire.signals import Text
from teamster_adapters.acp.adapter import AcpAdapter
from teamster_adapters.acp.decode import Decoder
from teamster_adapters.acp.gemini import GeminiAdapter
from tests.compat.data import RELEASED

DictStore = runpy.run_path(str(RELEASED / "dict_store.py"))["DictStore"]
ACP_AGENT = """
import json, sys
def send(**frame):
    print(json.dumps({"jsonrpc": "2.0", **frame}), flush=True)
for line in sys.stdin:
    call = json.loads(line)
    if call["method"] == "session/prompt":
        send(method="acme/said", params={"sessionId": "s", "words": " ".join(sys.argv[1:])})
    send(id=call["id"], result={"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"})
"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


def test_the_example_adapter(capsys):
    runpy.run_path(str(RELEASED / "add_agent.py"), run_name="__main__")
    assert capsys.readouterr().out == "HELLO\n"


class TestTheExampleStore(StoreContract):
    @pytest.fixture
    def store(self):
        return DictStore({})


async def test_a_session_continues_from_the_example_store(tmp_path):
    async with Runtime.with_mock("Noted.", store=DictStore({})) as runtime:
        for prompt in ("One", "Two"):
            async with runtime.open("claude", cwd=tmp_path, session_id="s") as session:
                await session.run(prompt)
                history = await session.history()
    assert [message.text for message in history] == ["One", "Noted.", "Two", "Noted."]


class AcmeDecoder(Decoder):
    def notification(self, method, params, frame):
        if method == "acme/said":
            yield Text(params["words"])
        else:
            yield from super().notification(method, params, frame)


class Acme(AcpAdapter):
    earned = frozenset({Capability.PERMISSIONS})

    def arguments(self):
        return [*super().arguments(), "--acme"]


class WithDecoderClass(Acme):
    decoder_class = AcmeDecoder


class WithNewDecoder(Acme):
    """The manual points to gemini.py, which overrode this method."""

    def _new_decoder(self):
        return AcmeDecoder()


class ExtendingNewDecoder(Acme):
    def _new_decoder(self):
        decoder = super()._new_decoder()
        decoder.notification = AcmeDecoder().notification
        return decoder


class FromGemini(GeminiAdapter):
    def arguments(self):
        return [*self.profile.args, "--acme"]

    def _new_decoder(self):
        return AcmeDecoder()


@pytest.mark.parametrize("adapter", [WithDecoderClass, WithNewDecoder, ExtendingNewDecoder, FromGemini])
async def test_an_acp_adapter(adapter, tmp_path):
    async with Runtime(profiles=[Profile("acme", "Acme", adapter, args=("-c", ACP_AGENT))]) as runtime:
        session = await runtime.open(Agent.at("acme", Path(sys.executable)), cwd=tmp_path)
        assert (await session.run("Hello")).text == "--acme"
        assert session.info.details.capabilities.supports(Capability.PERMISSIONS)
