"""What holds alike for the files of Gemini CLI, Qwen Code and Copilot."""

import json
import os
from pathlib import Path

import pytest

from teamster import ResumeFailed
from teamster_adapters import saved_files
from tests.adapters.saved import test_copilot, test_gemini, test_qwen
from tests.adapters.saved.recorded_home import RecordedHome
from tests.platforms import HOME_VARIABLE

PLACES = {"gemini": test_gemini.PLACE, "qwen": test_qwen.PLACE, "copilot": test_copilot.PLACE}


@pytest.fixture(params=PLACES)
def home(request, runtime, monkeypatch):
    return RecordedHome(request.param, runtime, monkeypatch, PLACES[request.param])


async def test_damaged_and_unknown_lines_lose_nothing_else(home):
    whole = await home.read()
    home.write([line for each in home.records for line in (each, '{"cut', "[1]", {"type": "new", "data": 5})])
    assert await home.read() == whole


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize("wrong", [None, 5, "x", [[]], {"x": {}}])
async def test_a_field_of_any_type_raises_nothing_else(home, wrong):
    def fields(value):
        for key, inner in list(value.items() if type(value) is dict else enumerate(value)):
            yield value, key
            yield from fields(inner) if type(inner) in (dict, list) else ()

    [listed] = await home.runtime.conversations(home.agent)
    original = json.dumps(home.records)
    for share in range(11):
        records = json.loads(original)
        for holder, key in list(fields(records[1:]))[share::11]:
            holder[key] = wrong
        home.write([*records, *json.loads(original)])
        assert await home.runtime.read_conversation(home.agent, listed.resume_token)
        await home.titles()


async def test_a_token_is_no_pattern_or_path(home):
    [listed] = await home.runtime.conversations(home.agent)
    for token in ("*", listed.resume_token[:8], f"{listed.resume_token[:-1]}?", f"./{listed.resume_token}", "x" * 999):
        with pytest.raises(ResumeFailed):
            await home.runtime.read_conversation(home.agent, token)


async def test_the_home_and_the_folder_choose_the_list(home, tmp_path):
    own = Path(os.environ["HOME"], "" if home.agent == "gemini" else f".{home.agent}")
    assert await home.titles(cwd=tmp_path) == await home.titles(config_home=tmp_path) == []
    assert await home.titles(env={HOME_VARIABLE: str(tmp_path)}) == []
    assert len(await home.titles(env={HOME_VARIABLE: str(tmp_path)}, config_home=own)) == 1


async def test_a_list_reads_only_the_start_of_the_newest_files(home, monkeypatch):
    [listed] = await home.runtime.conversations(home.agent)
    token, original = listed.resume_token, home.file.read_text("utf-8") + "{}\n" * 1000 + f'{{"x":"{"x" * 70_000}"}}\n'
    for number in range(20):
        other = f"{number:08}{token[8:]}"
        file = Path(str(home.file).replace(token[:8], other[:8]))
        home.write([original.replace(token, other)], file)
        os.utime(file, (4e9 + number, 4e9 + number))
    parsed, parse = [], saved_files.parse
    monkeypatch.setattr(saved_files, "parse", lambda line: parsed.append(line) or parse(line))
    found = await home.runtime.conversations(home.agent, limit=2)
    assert [each.resume_token[:8] for each in found] == ["00000019", "00000018"]
    assert 0 < len(parsed) < 20
