import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from teamster.testing import Pause, RunCommand, Script, ScriptedModel
from tests.examples.conftest import EXAMPLES
from tests.platforms import WINDOWS
from tests.server.support import LATE

MARKUP = "<img src=x onerror=\"document.title='hacked'\"><b>bold</b>"
SCRIPT = {
    "": "Hello there.",
    "greeting": [
        "I will add it to greet.py, and then run the tests.",
        {"type": "write_file", "path": "greet.py", "content": 'def greet(name):\n    return f"Hello, {name}!"\n'},
        {"type": "run_command", "command": "pytest -q", "output": "1 passed"},
        "That is all.",
    ],
    "markup": [MARKUP, {"type": "run_command", "command": MARKUP}, {"type": "ask", "question": MARKUP}, "Noted."],
    "hold": ["So far,", {"type": "pause"}],
    "deploy": [{"type": "run_command", "command": "make deploy"}],
    LATE: [{"type": "run_command", "command": "make deploy"}] * 2,
}


@pytest.fixture
def serve(mocked, tmp_path):
    (tmp_path / "greeter").mkdir()
    with contextlib.ExitStack() as stack:

        def start(port=0, real=False):
            program = [sys.executable, EXAMPLES / "web_chat" / "app.py"] if real else mocked("web_chat/app.py", SCRIPT)
            command = [*program, "claude", "--cwd", tmp_path / "greeter", "--port", str(port)]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            return process, process.stdout.readline().removeprefix("Open ").strip()

        yield start


@pytest.fixture
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium", path=os.defpath)
    assert path, "--browser needs chromium in /usr/bin"
    with sync_playwright() as playwright:
        # Debian's chromium is a shell script, which needs the system's tools.
        yield playwright.chromium.launch(executable_path=path, env={**os.environ, "PATH": os.defpath})


def events_until(kind, http, **headers):
    with http.stream("GET", "/events", headers=headers) as response:
        events = []
        for line in response.iter_lines():
            if line.startswith("data: "):
                events.append(json.loads(line.removeprefix("data: ")))
                if events[-1]["type"] == kind:
                    return events
    raise AssertionError(events)


def test_it_listens_on_loopback_refuses_other_sites_and_replays(serve):
    process, url = serve()
    if WINDOWS:  # where a virtual environment's Python starts the real one as a child
        connections = [each for each in psutil.net_connections("tcp") if url.endswith(f":{each.laddr.port}")]
    else:
        connections = psutil.Process(process.pid).net_connections()
    listening = [each.laddr.ip for each in connections if each.status == "LISTEN"]
    assert listening == ["127.0.0.1"]
    with httpx.Client(base_url=url, timeout=60) as http:
        for headers in ({}, {"Origin": "null"}, {"Origin": "http://other.invalid"}, {"Origin": f"{url}0"}):
            assert http.post("/prompt", json={"text": "refused"}, headers=headers).status_code == 403
        assert http.get("/events", headers={"Host": "other.invalid"}).status_code == 403
        assert "frame-ancestors 'none'" in http.get("/").headers["Content-Security-Policy"]

        http.headers["Origin"] = url
        assert http.post("/prompt", json={"text": " "}).json() == {"detail": "the prompt is empty"}
        assert http.post("/answer", json={"request_id": "a", "answer": {}}).status_code == 422
        assert http.post("/prompt", json={"text": "hi"}).status_code == 200
        events = events_until("turn_ended", http)
        assert [event["prompt"]["text"] for event in events if event["type"] == "turn_started"] == ["hi"]
        assert events_until("turn_ended", http, **{"Last-Event-ID": "2"}) == events[2:]


def test_another_worker_takes_up_the_request_of_one_that_was_killed(serve):
    (holder, _), (_, url) = serve(), serve()
    with httpx.Client(base_url=url, timeout=60, headers={"Origin": url}) as http:
        http.post("/prompt", json={"text": "deploy"})
        request = events_until("request_opened", http)[-1]["request"]
        holder.kill()
        ended = events_until("turn_ended", http)[-1]
        answer = {"request_id": request["id"], "answer": {"type": "allow"}}
        assert [http.post("/answer", json=answer).json() for _ in range(2)] == [True, False]
        later = events_until("request_opened", http, **{"Last-Event-ID": str(ended["sequence"])})
    assert [each["tool"]["status"] for each in later if "tool" in each].count("completed") == 1


@pytest.fixture
def page(browser):
    page, errors = browser.new_page(viewport={"width": 900, "height": 640}), []
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    assert errors == []


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.keyboard.press("Enter")


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_the_page_streams_asks_and_survives_a_reload_and_a_restart(serve, page, tmp_path, capfd):
    process, url = serve()
    page.goto(url)
    send(page, "Add a greeting, and test it.")
    page.locator(".request", has_text="def greet").wait_for()
    page.reload()
    page.get_by_role("button", name="Allow").click()
    page.locator(".request", has_text="pytest -q").wait_for()
    page.screenshot(path=tmp_path / "approval.png")
    page.get_by_role("button", name="Deny").click()
    page.get_by_text("That is all.").wait_for()
    assert texts(page, "summary span") == ["completed", "denied"]

    send(page, "hold")
    page.get_by_text("So far,").wait_for()  # the turn has not ended, and never will by itself
    page.get_by_role("button", name="Stop").click()
    page.get_by_text("The turn ended: cancelled").wait_for()
    before = texts(page, "#log > *")

    process.send_signal(signal.SIGINT)
    assert (process.wait(60), capfd.readouterr().err) == (0, "")
    page.locator("#status.disconnected").wait_for()
    serve(url.rpartition(":")[2])
    page.locator("#status.idle").wait_for()
    send(page, "hi")
    for _ in range(2):
        page.get_by_text("Hello there.").wait_for()
        assert texts(page, "#log > *") == [*before, "hi", "Hello there."]
        page.reload()


def test_text_stays_text(serve, page):
    page.goto(serve()[1])
    send(page, f"markup {MARKUP}")
    page.get_by_role("button", name="Allow").click()
    page.get_by_label(MARKUP).fill("Yes")
    assert page.locator("img, b").count() == 0
    page.get_by_role("button", name="Reply").click()
    page.get_by_text("Noted.").wait_for()
    assert texts(page, ".user, .agent") == [f"markup {MARKUP}", MARKUP, "Noted."]
    assert (page.locator("img, b").count(), page.title()) == (0, "teamster chat")


@pytest.mark.agents("claude")
def test_two_workers_on_postgresql_with_a_real_agent(
    agent, serve, page, use_model, new_conninfo, tmp_path, monkeypatch
):
    deploy, ran = RunCommand("echo deployed >> log.txt"), tmp_path / "greeter" / "log.txt"
    script = Script({"Ship it": ["First a look.", pause := Pause(), deploy], LATE: [deploy, deploy, "Shipped."]})
    with ScriptedModel(script) as model:
        use_model(model, "claude")
        monkeypatch.setenv("DATABASE_URL", new_conninfo())
        (holder, holders_url), (_, others_url) = serve(real=True), serve(real=True)
        page.goto(holders_url)
        send(page, "Ship it")
        page.get_by_text("First a look.").wait_for()
        page.reload()
        page.get_by_text("First a look.").wait_for()
        page.locator("#status.working").wait_for()
        page.goto(others_url)
        pause.release()
        page.locator(".request", has_text=deploy.command).wait_for()

        holder.kill()
        page.get_by_text("The turn ended: cancelled").wait_for()
        assert not ran.exists()
        page.get_by_role("button", name="Allow").click()
        page.locator("summary span.completed").wait_for()
        page.get_by_role("button", name="Deny").click()  # the model's second try
        page.get_by_text("Shipped.").wait_for()
        page.locator("#status.idle").wait_for()
        page.screenshot(path=tmp_path / "taken-up.png")
    assert ran.read_text() == "deployed\n"
    assert (texts(page, ".user"), texts(page, "summary span")) == (["Ship it"], ["cancelled", "completed", "denied"])
    assert "First a look." in [each for each in model.requests if not each.side][-1].text
