"""Files that give an agent rights, or that some tool later runs without asking. Editing one can run a command."""

import os
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path, PurePath

from teamster.control.paths import destinations, fold, ignores_case, is_within, may_be_within

# At any depth, with all that is in them. Agents read one another's folders, so each name holds for every agent.
_NAMES = re.compile(
    r"""/(
      # Agents: settings, hooks, plug-ins, subagents, skills, commands, and lists of MCP and language servers
      \.(agents?|antigravity|claude|codex|copilot|cursor|gemini|grok|hermes|kiro|opencode|pi|qwen)(-plugin)?
    | \.(amazonq|augment|cline|clinerules|continue|factory|goose|junie|kilocode|kimi|kimi-code|roo|vibe|windsurf)
    | \.aider\.conf\.yml
    | \.plugin | \.(claude|lsp|mcp)\.json | opencode\.jsonc?
    | \.github/(actions|agents|copilot|extensions|hooks|plugins?|skills|workflows|(lsp|mcp)\.json)
      # The environment of agents and shells
    | \.env(?!\.(example|sample|template|dist)/)(\.[^/]+)? | \.envrc(\.[^/]+)? | \.direnv
    | \.?mise(\.[^/]+)?\.toml | \.mise | \.config/mise
    | \.(bashrc|bash_(aliases|login|logout|profile)|profile|zlogin|zlogout|zprofile|zshenv|zshrc)
      # Version control and its hooks
    | \.(git|githooks|gitconfig|gitmodules|hg|husky|jj) | \.pre-commit-config\.ya?ml | \.?lefthook(-local)?(\.\w+)?
    | \.lintstagedrc(\.\w+)? | \.gitlab-ci\.yml | \.circleci
      # Installed programs, and what Python runs as it starts
    | \.?venv/(bin|scripts) | node_modules/\.bin | site-packages/([^/]+\.pth|sitecustomize\.py)
      # Editors, and tools whose settings name a program that even a listing runs
    | \.(devcontainer(\.json)?|dir-locals\.el|exrc|idea|nvim\.lua|vimrc|vscode|zed) | [^/]+\.code-workspace
    | \.(npmrc|pnpmfile\.cjs|ripgreprc|yarnrc(\.yml)?) | \.yarn/(plugins|releases) | \.cargo/config(\.toml)?
    )/""",
    re.VERBOSE,
)
_PARENTS = ("/.cargo/", "/.config/", "/.github/", "/.yarn/")
"""Folders with some protected content. Moving another folder to such a name could create that content."""
_INSTRUCTIONS = re.compile(r"/\.(claude/claude|codex/agents|gemini/gemini|qwen/qwen)\.md/$")
_IN_HOME = re.compile(r"/(\.[^/]+|bin|library|appdata|(onedrive/)?documents/(windows)?powershell)/")
_HOME_SETTINGS = re.compile(r"/\.(config|ssh)/")
"""The folders, besides the names above, that are searched for links in a home outside the project."""
# Variables that move an agent's, git's or the shell's settings to another place.
_VARIABLES = re.compile(
    r"(CODEX|COPILOT|GEMINI|GROK|HERMES|KIMI_CODE|KIRO|QWEN|VIBE|XDG_CONFIG|XDG_DATA)_HOME"
    r"|(CLAUDE|CURSOR|OPENCODE)_CONFIG_DIR|CLINE_(DATA_)?DIR"
    r"|PI_CODING_AGENT_DIR|OPENCODE_CONFIG|(GEMINI_CLI|QWEN_CODE)_SYSTEM_(SETTINGS|DEFAULTS)_PATH|CLAUDE_ENV_FILE"
    r"|BASH_ENV|ZDOTDIR|GIT_DIR|GIT_CONFIG_(GLOBAL|SYSTEM)|RIPGREP_CONFIG_PATH"
)
_GIT_SETTING = re.compile(r'(?im)(?:^|\])\s*(hookspath|fsmonitor|path)\s*=\s*"?([^"#;\n]*[^"#;\s])')
_NOT_SEARCHED = frozenset({"node_modules", ".venv", "__pycache__", "objects", "worktrees"})
_MAX_ENTRIES_INSIDE, _MAX_ENTRIES_OUTSIDE, _MAX_GIT_FILES = 20_000, 2000, 30


def may_edit_unasked(path: str, root: Path, config_home: Path | None, env: Mapping[str, str | None]) -> bool:
    """Whether the path is inside the project, and neither is nor holds a protected file under any of its names."""
    if path.startswith("~") or "\0" in path:  # the agent may read `~` as a home folder
        return False
    places = destinations(path, str(root))
    if not all(is_within(place, str(root)) for place in places):
        return False
    homes = {
        os.path.realpath(home) for home in (env.get("HOME"), env.get("USERPROFILE"), os.path.expanduser("~")) if home
    }
    named = [config_home, *(value for name, value in env.items() if _VARIABLES.fullmatch(name))]
    settings = [os.path.join(root, os.path.expanduser(each)) for each in named if each]
    settings += [each for place in places for _, each in git_places(place, homes)]
    project = _Project(str(root), homes, settings)
    names = {os.path.normpath(root / path), *places}
    return not any(map(project.is_protected_name, names)) and not any(map(project.has_protected_alias, places))


class _Project:
    def __init__(self, root: str, homes: set[str], settings: list[str]) -> None:
        self._root = root
        self._homes = homes
        self._settings = [each for each in map(os.path.normpath, settings) if not self._contains_project(each)]
        """Protected paths that cannot be recognized by name."""

    def is_protected_name(self, path: str) -> bool:
        # The project's own name counts. Those above it do not, since agents keep worktrees in their own folders.
        inside = is_within(path, self._root)
        name = _normalized(path, os.path.dirname(self._root) if inside else "")
        if _NAMES.search(_INSTRUCTIONS.sub("/", name)) or name.endswith(_PARENTS):
            return True
        homes = (
            each for each in self._homes if may_be_within(path, each) and (not inside or is_within(each, self._root))
        )
        return (
            # HEAD can make a plain folder a repository, whose settings git obeys.
            (name.endswith("/head/") and (os.path.basename(path) == "HEAD" or ignores_case(path)))
            or any((_IN_HOME if inside else _HOME_SETTINGS).match(_normalized(path, home)) for home in homes)
            or any(may_be_within(path, each) for each in self._settings)
        )

    def has_protected_alias(self, place: str) -> bool:
        """Whether some protected name is a link to `place`, or to something inside it."""
        is_file = os.path.isfile(place)
        hard_linked = is_file and os.stat(place).st_nlink > 1
        near = [str(folder) for folder in (Path(place), *Path(place).parents) if folder.is_relative_to(self._root)]
        above = [*self._homes, *map(str, Path(self._root).parents), *self._settings]
        found = chain(
            self._settings, self._search(near, _MAX_ENTRIES_INSIDE), self._search(above, _MAX_ENTRIES_OUTSIDE)
        )
        for name in found:
            target = os.path.realpath(name)
            if may_be_within(place, target) and not self._contains_project(target):
                if self.is_protected_name(os.path.join(name, *Path(place).parts[len(Path(target).parts) :])):
                    return True
            elif not is_file and may_be_within(target, place):
                return True
            if hard_linked and os.path.exists(target) and os.path.samefile(place, target):
                return True
        return False

    def _search(self, folders: list[str], budget: int) -> Iterator[str]:
        """The protected names in the folders and below. Outside the project, only protected folders are entered."""
        queue, seen = deque((folder, False) for folder in folders), set()
        while queue and budget > 0:
            folder, protected = queue.popleft()
            if (key := (os.path.realpath(folder), protected)) in seen:
                continue
            seen.add(key)
            protected = protected or folder in self._settings
            inside = is_within(folder, self._root)
            with suppress(OSError), os.scandir(folder) as entries:
                for entry in entries:
                    budget -= inside or protected
                    matches = protected or entry.is_symlink() or entry.name.startswith(".")
                    if matches := matches and self.is_protected_name(entry.path):
                        yield entry.path
                    enter = os.path.isdir(entry) if matches else inside and entry.is_dir(follow_symlinks=False)
                    if enter and entry.name not in _NOT_SEARCHED:
                        queue.append((entry.path, matches))

    def _contains_project(self, folder: str) -> bool:
        """Whether the project is below `folder`. Such a folder is not protected: the user chose to work there."""
        return folder != self._root and is_within(self._root, folder)


def _normalized(path: str, folder: str) -> str:
    """The path below the folder, as `/a/b/`. Windows drops a name's last dots and blanks, and what follows a colon."""
    parts = PurePath(path).parts[len(PurePath(folder).parts) :]
    return "/" + "".join(fold(part).partition(":")[0].rstrip(". ") + "/" for part in parts)


def git_places(place: str, homes: set[str]) -> Iterator[tuple[str, str]]:
    """The git folders of the repositories around `place`, and the hooks and included files that their settings name.

    Each comes after the setting's key, in lower case. A git folder has none.
    """
    shared = [Path(home, name) for home in homes for name in (".gitconfig", ".config/git/config")]
    for folder in Path(place).parents:
        if os.path.isfile(folder / "HEAD") and os.path.isdir(folder / "refs"):
            yield "", str(folder)
        if not os.path.exists(git := folder / ".git"):
            continue
        if pointer := read_if_file(git).strip():  # in a worktree or a submodule, `.git` is a file that names the folder
            git = folder / pointer.removeprefix("gitdir:").strip()
        files = [git / "config.worktree", git / read_if_file(git / "commondir").strip() / "config", *shared]
        for file in islice(files, _MAX_GIT_FILES):  # the list grows by the files that are included
            for key, value in _GIT_SETTING.findall(read_if_file(file)):
                included = key.lower() == "path"
                named = (file.parent if included else folder) / os.path.expanduser(value)
                files += [named] if included else []
                yield key.lower(), str(named)


def read_if_file(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            return file.read_text(encoding="utf-8", errors="replace")
    return ""
