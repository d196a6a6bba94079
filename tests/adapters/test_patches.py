from teamster.model.patches import parse_patch

PATCH = "*** Begin Patch\n  *** Add File:  a \r\n+*** Delete File: quoted\n***Update  File: b\n-x"


def test_by_default_any_spelling_of_a_header_counts():
    assert parse_patch(PATCH) == [("Add File", " a", []), ("Delete File", "quoted", []), ("Update File", "b", ["-x"])]


def test_a_strict_reading_takes_other_spellings_for_content():
    assert parse_patch(PATCH, strict=True) == [("Add File", " a", PATCH.split("\n")[2:])]
