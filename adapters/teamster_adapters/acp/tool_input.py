"""Finds what a call does in its name and input. ACP leaves both to the agent, so these are the common spellings."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from teamster.model.patches import changes_in, hunks_in
from teamster.model.patterns import lazy_pattern
from teamster.model.tools import FileDiff, ToolKind
from teamster.wire.fields import get, mapping, mappings, text, texts
from teamster.wire.framing import Frame, parse
from teamster_adapters.tool_calls import kinds_by_name, split_mcp_name

# Names and keys are compared in lower case and without separators, so that `file_path` is also `filePath`.
_NAMES = {
    ToolKind.EXECUTE: "bash shell terminal exec execute runcommand runcommands runshellcommand runterminalcommand"
    " runterminalcmd execcommand executecommand executebash launchprocess",
    ToolKind.EDIT: "write writefile writetofile writetextfile savefile create createfile fswrite edit editfile editor"
    " multiedit strreplace strreplacefile strreplaceeditor texteditor fileeditor searchreplace replaceinfile patch"
    " applypatch applydiff",
    ToolKind.DELETE: "delete deletefile removefile removefiles",
    ToolKind.MOVE: "move movefile renamefile",
    ToolKind.READ: "read readfile readfiles readtextfile view viewfile fsread",
    ToolKind.SEARCH: "grep glob find ls listdir listdirectory listfiles searchfiles searchcodebase grepsearch",
    ToolKind.FETCH: "fetch fetchurl webfetch fetchwebcontent websearch searchweb",
}
_KINDS = kinds_by_name({kind: names.split() for kind, names in _NAMES.items()})
_OWN_SERVERS = r"^(mcp__acp|developer)__"  # claude-code-acp and goose serve their own tools over MCP
FOLDER_KEYS = ("cwd", "workdir", "workingdir", "workingdirectory", "directory", "dirpath")
_FILE = ("path", "filepath", "file", "filename", "abspath", "absolutepath", "targetfile", "notebookpath")
_PLACES = lazy_pattern(
    rf"({'|'.join(_FILE)})s?|(target|search)?(dir|directory)?(path)?|from|to"
    r"|(source|src|destination|dest|dst|target|old|new|move)(path|file)?"
)
_PARTS = ("files", "edits", "edit", "changes", "operations", "replacements")
_OLD = ("oldstring", "oldstr", "oldtext", "old", "search", "before")
_NEW = ("newstring", "newstr", "newtext", "new", "replace", "after")
_WHOLE = ("content", "contents", "filetext", "filecontent", "text")
_BLOCK = lazy_pattern(r"(?ms)^[<-]{5,} SEARCH>?\n(.*?)^={5,}\n(.*?)^[>+]{5,} REPLACE")


def plain(name: str) -> str:
    return re.sub(r"[_\- ]", "", name).lower()


def by_plain_key(value: Any) -> Frame:
    """An object's fields that are not null."""
    return {plain(key): each for key, each in mapping(value).items() if each is not None}


def first_text(fields: Frame, keys: Collection[str]) -> str | None:
    return next((fields[key] for key in keys if type(fields.get(key)) is str), None)


def json_object(words: str) -> Frame:
    """The object in a text that is JSON, perhaps in a code fence. Empty for any other text."""
    bare = words.strip().removeprefix("```json").removesuffix("```").strip()
    return mapping(parse(bare.encode(errors="replace"))) if bare.startswith("{") and bare.endswith("}") else {}


def arguments_in(input: Frame) -> Frame:
    """The tool's arguments by their plain keys, also from inside an envelope such as `{tool, arguments}`."""
    inner = (by_plain_key(input.get(key)) for key in ("arguments", "args", "input", "params", "parameters"))
    return by_plain_key(input) | next(filter(None, inner), {})


def stated_name(meta: Frame, depth: int = 3) -> str:
    """The tool's name in `_meta`, where an agent may put it under keys of its own."""
    inner = (stated_name(each, depth - 1) for each in meta.values() if depth and type(each) is dict)
    return text(by_plain_key(meta), "toolname") or next(filter(None, inner), "")


def name_in_title(title: str) -> str:
    """The name in a title such as `Bash`, `bash: ls` or `server/tool(a=1)`."""
    found = re.match(r"(?:Tool: |Running: (?=@))?(@?\w[\w./-]*)(?:$|: | · |\()", title)
    return found[1] if found else ""


def mcp_name(name: str, servers: Collection[str]) -> str | None:
    """`server/tool`, if `name` is an MCP tool's. Only a known server is found without a mark that says MCP."""
    for form in ("mcp__{}__", "mcp_{}_", "mcp.{}.", "@{}/", "{}__", "{}/", "{}_", "{}-", "{}."):
        if known := split_mcp_name(name, servers, form.format):
            return known
    found = re.fullmatch(r"mcp__(.+?)__(.+)|mcp\.(.+?)\.(.+)|@(.+?)/(.+)", name)
    return "/".join(filter(None, found.groups())) if found and not kind_named(name) else None


def kind_named(name: str) -> ToolKind | None:
    return _KINDS.get(plain(re.sub(_OWN_SERVERS, "", name)))


def folder_in(arguments: Frame) -> str:
    return first_text(arguments, FOLDER_KEYS) or ""


def paths_in(arguments: Frame, depth: int = 2) -> Iterator[str]:
    """The files and folders that the arguments of a tool for files name."""
    for key, value in arguments.items():
        listed = value if type(value) is list else [value]
        if key and _PLACES.fullmatch(key) and key not in (*_OLD, *_NEW):
            yield from texts(listed)
        if key in _PARTS and depth:
            for part in mappings(listed):
                yield from paths_in(by_plain_key(part), depth - 1)
    for path, change in mapping(arguments, "changes").items():  # codex-acp lists the changes by path
        if type(change) is dict:
            yield from (path, text(change, "move_path") or text(change, "update", "move_path"))


def patch_in(arguments: Frame) -> tuple[list[str], list[FileDiff]]:
    """The paths and changes of a patch among the arguments. A file's new text may quote a patch, and is left out."""
    for key, value in arguments.items():
        quotes = key in (*_OLD, *_NEW, *_WHOLE) and first_text(arguments, _FILE)
        if type(value) is str and not quotes:
            is_patch = value.lstrip().startswith("*** Begin Patch") or key in ("patch", "patchtext", "diff", "input")
            if is_patch and (found := changes_in(value))[0]:
                return found
    return [], []


def edits_in(arguments: Frame) -> tuple[list[str], list[FileDiff]]:
    """The paths of a patch, and the changes that a patch, a replacement or a whole write asks for."""
    paths, diffs = patch_in(arguments)
    if paths:
        return paths, diffs
    path = first_text(arguments, _FILE) or ""
    listed = (arguments[key] if type(get(arguments, key)) is list else [arguments.get(key)] for key in _PARTS)
    for part in (arguments, *(by_plain_key(each) for parts in listed for each in parts)):
        if file := first_text(part, _FILE) or path:
            diffs += _changes(file, part)
    return [], diffs


def _changes(path: str, part: Frame) -> Iterator[FileDiff]:
    old, new, whole = first_text(part, _OLD), first_text(part, _NEW), first_text(part, _WHOLE)
    diff = text(part, "diff") or text(part, "patch")
    if old is not None and new is not None:
        yield FileDiff(path, old or None, new)
    elif blocks := _BLOCK.findall(diff or (whole if whole and _BLOCK.match(whole.lstrip()) else "")):
        yield from (FileDiff(path, before, after) for before, after in blocks)
    elif diff.startswith("@@"):
        yield from hunks_in(path, diff.split("\n"))
    elif whole is not None and not {text(part, "mode"), text(part, "command")} & {"append", "insert"}:
        yield FileDiff(path, None, whole)
