import re
from pathlib import Path


def test_with_no_terminal_the_demo_answers_itself(cli, project, monkeypatch):
    monkeypatch.setenv("TEAMSTER_AGENT", "claude")  # only the flag asks for a real CLI
    ran = cli("demo")
    assert ran.code == 0
    assert ran.out.endswith('Fixed. greet("Ada") now returns "Hello, Ada!".\n')
    for part in ("a scripted agent", '+    return f"Hello, {name}!"', "allows this itself", "greet.py was written"):
        assert part in ran.err
    assert not Path(re.search(r"scratch folder (.*), which", ran.err)[1]).exists()
    assert not list(project.iterdir())


def test_at_a_terminal_a_no_is_respected(terminal):
    screen = terminal("demo")
    screen.expect("Allow?")
    screen.type("n\n")
    assert screen.wait() == 0
    assert "left the file as it was" in screen.text and "greet.py was not written" in screen.text


def test_a_missing_real_agent_names_its_install_command(cli):
    ran = cli("demo", "--agent", "claude")
    assert ran.code == 3 and "npm install" in ran.err
