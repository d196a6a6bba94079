import pytest

from teamster.testing import Delay


@pytest.mark.parametrize(
    ("piped", "added"),
    [
        (b"", ""),
        ("+é\n".encode(), "\n\n+é\n"),
        ("+é\r\n".encode("utf-8-sig"), "\n\n+é\n"),
        ("+é\r\n".encode("utf-16"), "\n\n+é\n"),
        (b"+\xe9\x00\n", "\n\n+\ufffd\ufffd\n"),
    ],
)
def test_piped_input_follows_the_prompt(cli, mock, piped, added):
    script = mock("Fix the accent")
    assert vars(cli("generate", "commit message", stdin=piped)) == {"code": 0, "out": "Fix the accent\n", "err": ""}
    assert script.prompts == ["commit message" + added]


def test_the_model_is_passed_on_and_the_answer_is_inert(cli, mock):
    script = mock("\x1b[2J[bold]hi")
    assert cli("generate", "go", "--model", "small").out == "␛[2J[bold]hi\n"
    assert script.received[0].value.model == "small"


def test_the_timeout_names_the_agent(cli, mock):
    mock([[Delay(60)]])
    ran = cli("generate", "go", "--agent", "gemini", "--timeout", "0.05")
    assert (ran.code, ran.err) == (1, "error: gemini gave no answer within 0.05 s\n")


def test_a_bad_timeout_is_named(cli, mock):
    mock("hi")
    ran = cli("generate", "go", "--timeout", "-1")
    assert ran.code == 2 and "timeout" in ran.err
