import os

import pytest

from teamster.control.skills import SIZE_LIMIT, Skill, load_skills
from teamster.model.errors import InvalidConfiguration
from tests.platforms import needs_fifos

TEXT = (
    "---\nname: fix\ndescription: Use when: café #1 fails\nargument-hint: [file] [line]\n---\n\nFix $1.\n---\nTest.\n"
)


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them_load_alike(tmp_path, encoding, newline):
    path = save(tmp_path / "other.md", TEXT.replace("\n", newline).encode(encoding))
    fields = {"description": "Use when: café #1 fails", "argument_hint": "[file] [line]", "body": "Fix $1.\n---\nTest."}
    assert load_skills(tmp_path) == [Skill(name="fix", path=path, **fields)]


@pytest.mark.parametrize(
    ("front", "expected"),
    [
        ("", ("x", "Title", "")),
        ("---\n---\n", ("x", "Title", "")),
        ("---\nname:\nargument-hint: [file]\n---\n", ("x", "Title", "[file]")),
        ("\n--- \n# note\nname: no # why\ndescription: 1.10\n---\n", ("no", "1.10", "")),
        ("---\nname: PDF Tools\ndescription: >\n  One\n  two: three\n---\n", ("PDF-Tools", "One two: three", "")),
        ('---\ndescription: "A \\"b\\""\nargument-hint: "from" "to"\n---\n', ("x", 'A "b"', '"from" "to"')),
        ("---\ndescription:\n  One\n  two\nmeta:\n  name: y\ntools: *\n---\n", ("x", "One two", "")),
    ],
)
def test_front_matter(tmp_path, front, expected):
    save(tmp_path / "x" / "SKILL.md", front + "# Title\nBody")
    [skill] = load_skills(tmp_path)
    assert (skill.name, skill.description, skill.argument_hint, skill.body) == (*expected, "# Title\nBody")


def test_the_first_folder_wins_and_other_files_are_not_skills(tmp_path):
    for name in ("1/a.md", "2/a/SKILL.md", "2/b.v2/SKILL.md", "2/b.v2/more.md", "2/README.md", "2/._a.md", "2/c.txt"):
        save(tmp_path / name, name)
    skills = load_skills(tmp_path / "missing", tmp_path / "1", str(tmp_path / "2"))
    assert [(skill.name, skill.body) for skill in skills] == [("a", "1/a.md"), ("b.v2", "2/b.v2/SKILL.md")]


BROKEN = {
    "no closing ---": "---\nname: x\nBody",
    "no instructions": "---\nname: x\n---\n",
    "'key: value'": "---\n- a\n---\nBody",
    "the name in": "---\nname: [a, b]\n---\nBody",
    "the description in": '---\ndescription: "open\n---\nBody',
    "no slash": "---\nname: a/b\n---\nBody",
    "save it as UTF-8": b"caf\xe9",
    "not text": "Body".encode("utf-16-le"),
    "larger than 1 MiB": b"x" * (SIZE_LIMIT + 1),
}


@pytest.mark.parametrize("reason", BROKEN)
def test_a_broken_file_is_named_and_the_rest_load(tmp_path, reason):
    path = save(tmp_path / "bad" / "SKILL.md", BROKEN[reason])
    save(tmp_path / "good.md", "Body")
    errors = {}
    assert [skill.name for skill in load_skills(tmp_path, on_error=errors.__setitem__)] == ["good"]
    assert list(errors) == [path]
    assert reason in errors[path]
    with pytest.raises(InvalidConfiguration) as caught:
        load_skills(tmp_path)
    assert str(path) in str(caught.value)


@needs_fifos
def test_a_pipe_is_reported(tmp_path):
    os.mkfifo(tmp_path / "pipe.md")
    errors = {}
    assert load_skills(tmp_path, on_error=errors.__setitem__) == []
    assert errors == {tmp_path / "pipe.md": "it is not a regular file"}


def test_a_file_given_as_a_folder_is_reported(tmp_path):
    file, errors = save(tmp_path / "file", ""), {}
    assert load_skills(file, on_error=errors.__setitem__) == []
    with pytest.raises(OSError) as refused:
        os.scandir(file)
    assert errors == {file: refused.value.strerror}


@pytest.mark.parametrize(
    ("body", "args", "expected"),
    [
        ("All: $ARGUMENTS", " a  b ", "All: a  b"),
        ("$2, $1, [$3]", '"a b" c', "c, a b, [$3]"),
        ("Sum $1 with awk '{s+=$2}'", "a.csv", "Sum a.csv with awk '{s+=$2}'"),
        ("It costs $5", "", "It costs $5"),
        ("It costs $5", "one two", "It costs $5\n\nArguments: one two"),
        (r"awk '{print \$1}' $1 \$ARGUMENTS", "a.csv", "awk '{print $1}' a.csv $ARGUMENTS"),
        (r"Only \$1", "a", "Only $1\n\nArguments: a"),
        ("[$1] [$ARGUMENTS]", '""', '[] [""]'),
        ("[$ARGUMENTS]", "", "[]"),
        ("$1 | $2 | $ARGUMENTS", "$2 $ARGUMENTS", "$2 | $ARGUMENTS | $2 $ARGUMENTS"),
        ("$1 | $2", r"don't C:\1\new", r"don't | C:\1\new"),
        ("Pay $10 or $1.50", "now", "Pay $10 or $1.50\n\nArguments: now"),
        ("Plain", "", "Plain"),
    ],
)
def test_render(body, args, expected):
    assert Skill(name="x", body=body).render(args) == expected


def test_render_tells_the_folder(tmp_path):
    save(tmp_path / "$1" / "SKILL.md", "Do $1")
    assert load_skills(tmp_path)[0].render("it") == f"Do it\n\nThis skill's files are in the folder {tmp_path / '$1'}"
