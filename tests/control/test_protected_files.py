"""`accept_edits` asks about files that give an agent rights or run code later."""

import pytest

from teamster import Deny, FileDiff, PermissionRequest, Permissions, Policy, ToolCall, ToolKind
from teamster.control.permissions import Gate
from teamster.model.options import Options
from teamster.testing import WriteFile
from teamster_adapters.catalog import PROFILES
from tests.control.test_permissions import asked_about
from tests.platforms import needs_symlinks

PROTECTED = """.claude/settings.json .claude/settings.local.json .claude/skills/a/SKILL.md .claude/commands/CLAUDE.md
    .claude.json .claude-plugin/plugin.json .mcp.json .lsp.json .codex/config.toml .codex/hooks.json .agents/skills/a/b
    .agent/workflows/a.md .gemini/settings.json .gemini/.env .qwen/settings.json .pi/extensions/a.ts opencode.json
    opencode.jsonc .opencode/plugins/a.js .grok/hooks/a.json .hermes/plugins/a/__init__.py .cursor/hooks.json
    .kiro/agents/a.json .copilot/config.json .github/hooks/a.json .github/copilot/settings.json .github/mcp.json
    .github/extensions/a/extension.mjs .github/workflows/ci.yml .env .env.local .envrc mise.toml .husky/pre-commit
    .githooks/pre-push .pre-commit-config.yaml lefthook.yml .vscode/tasks.json .idea/workspace.xml a.code-workspace
    .devcontainer/devcontainer.json .npmrc .cargo/config.toml .bashrc .zshenv .gitconfig .hg/hgrc .git/config
    .windsurf/hooks.json .roo/mcp.json .gitlab-ci.yml .venv/bin/activate .venv/lib/site-packages/a.pth
    node_modules/.bin/a"""
ORDINARY = """src/app.py CLAUDE.md AGENTS.md GEMINI.md docs/AGENTS.md .claude/CLAUDE.md .github/copilot-instructions.md
    .github/CODEOWNERS .gitignore .env.example package.json Makefile claude/settings.json agents/a.py src/head/a.py
    hooks/use_a.ts env.py .pixi.lock bin/run config/app.toml"""


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def plant(project, files=(), links=()):
    for name, text in dict(files).items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text, encoding="utf-8")
    for name, target in dict(links).items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).symlink_to(project / target)


async def asked(paths, cwd, **options):
    return await asked_about(
        [WriteFile(path, "") for path in paths], cwd, Deny(), permissions="accept_edits", **options
    )


@pytest.mark.parametrize("spell", [str, str.upper, "packages/a/{}".format, "src/../{}".format])
async def test_protected_files_are_asked_about_and_others_are_not(spell, project):
    protected, ordinary = ([spell(path) for path in paths.split()] for paths in (PROTECTED, ORDINARY))
    assert await asked(protected + ordinary, project) == protected


async def test_names_that_windows_takes_for_the_same(project):
    paths = [".claude./settings.json", ".mcp.json ", ".mcp.json::$DATA"]
    assert await asked(paths, project) == paths


@needs_symlinks
@pytest.mark.parametrize(
    ("links", "path"),
    [
        ({"other": ".claude"}, "other/settings.json"),
        ({"plain/a.json": ".mcp.json"}, "plain/a.json"),
        ({".claude": "plain"}, ".claude/settings.json"),
        ({".claude": "plain"}, "plain/settings.json"),
        ({"deep/er/.claude": "plain"}, "plain/settings.json"),
        ({"../.claude": "plain"}, "plain/settings.json"),
        ({".claude/skills": "plain"}, "plain/a/SKILL.md"),
        ({".claude": "one", "one/settings.json": "two", "two": "plain/a.json"}, "plain/a.json"),
        ({".github": "plain"}, "plain/hooks/a.json"),
        ({".git/hooks/pre-commit": "plain/check.sh"}, "plain/check.sh"),
        ({"opencode.json": "plain/a.json", "loop": ".", ".claude/loop": ".claude"}, "plain/a.json"),
    ],
)
async def test_links_in_both_directions(links, path, project):
    plant(project, {"one/a": "", "plain/b": ""})
    plant(project, links=links)
    assert await asked([path, "src/a.py"], project) == [path]


@needs_symlinks
async def test_a_link_from_a_file_that_is_not_protected_protects_nothing(project):
    plant(project, {"AGENTS.md": "", "plain/a": ""}, {".claude/CLAUDE.md": "AGENTS.md", ".github": "plain"})
    assert await asked(["AGENTS.md", "plain/CODEOWNERS"], project) == []


async def test_a_hard_link(project):
    plant(project, {".mcp.json": "", "b": ""})
    (project / "a").hardlink_to(project / ".mcp.json")
    (project / "c").hardlink_to(project / "b")
    assert await asked(["a", "c"], project) == ["a"]


@pytest.mark.parametrize(
    "files",
    [
        {".git/config": "[core]\n\thooksPath = tools/hooks\n"},
        {".git/config": '[core] HOOKSPATH="./tools/hooks" # ours\n'},
        {".git/config": "[core]\nfsmonitor = tools/hooks/a\n"},
        {".git/config": "[include]\npath = ../tools/hooks/a\n"},
        {".git/config": "[include]\npath = more\npath = config\n", ".git/more": "[core]\nhooksPath = tools/hooks\n"},
        {".git/config": "", "../home/.gitconfig": "[core]\nhooksPath = tools/hooks\n"},
        {"tools/.git/config": "[core]\nhooksPath = hooks\n"},
        {".git": "gitdir: ../main/w\n", "../main/w/commondir": "..\n", "../main/config": "hooksPath = tools/hooks"},
        {"tools/hooks/HEAD": "", "tools/hooks/refs/a": ""},
    ],
)
async def test_places_that_git_is_told_about(files, project):
    plant(project, files)
    paths = ["tools/hooks/a", "new/HEAD"]
    assert await asked([*paths, "tools/a"], project, env={"HOME": str(project.parent / "home")}) == paths


async def test_a_project_that_is_the_home_folder(project):
    paths = [".config/fish/config.fish", ".ssh/config", ".local/bin/ls", ".cshrc", "bin/ls", "Library/LaunchAgents/a"]
    paths += ["Documents/PowerShell/profile.ps1"]
    assert await asked([*paths, "notes/a.md", "app/.gitignore"], project, env={"HOME": str(project)}) == paths


@needs_symlinks
async def test_a_project_that_the_home_folder_links_to(project):
    plant(project, links={"../home/.zshrc": "zshrc", "../home/.config/opencode": "opencode"})
    paths = ["zshrc", "opencode/config.json"]
    assert await asked([*paths, "README.md"], project, env={"HOME": str(project.parent / "home")}) == paths


async def test_a_config_home_inside_the_project(project):
    plant(project, {"state/a": ""})
    assert await asked(["state/settings.json", "a"], project, config_home=project / "state") == ["state/settings.json"]
    assert await asked(["a"], project, config_home=project.parent) == []


@pytest.mark.parametrize("profile", PROFILES, ids=lambda profile: profile.id)
async def test_each_agents_own_variable_for_its_settings(profile, project):
    variable = next(iter(profile.config_home))
    path = "state/.gemini/settings.json" if variable == "GEMINI_CLI_HOME" else "state/settings.json"
    assert await asked([path, "a"], project, env={variable: str(project / "state")}) == [path]


async def test_a_project_below_an_agents_folder_is_ordinary_and_the_folder_itself_is_not(project):
    plant(project, {".claude/worktrees/a/b": ""})
    assert await asked(["a.py", ".mcp.json"], project / ".claude/worktrees/a") == [".mcp.json"]
    assert await asked(["settings.json"], project / ".claude") == ["settings.json"]


@pytest.mark.parametrize(
    ("kind", "paths", "diffs", "unasked"),
    [
        (ToolKind.MOVE, ("a.json", ".mcp.json"), (), False),
        (ToolKind.MOVE, ("plain", ".claude"), (), False),
        (ToolKind.MOVE, ("plain", ".github"), (), False),
        (ToolKind.MOVE, ("vendor", "app"), (), False),
        (ToolKind.MOVE, ("plain", "tools"), (), False),
        (ToolKind.DELETE, ("vendor/a/.claude/settings.json",), (), False),
        (ToolKind.DELETE, ("vendor",), (), False),
        (ToolKind.EDIT, ("a.py",), (FileDiff(".envrc", None, ""),), False),
        (ToolKind.MOVE, ("plain", "other"), (), True),
        (ToolKind.DELETE, ("plain",), (), True),
    ],
)
def test_moves_deletes_and_patches(kind, paths, diffs, unasked, project):
    plant(project, {"vendor/a/.claude/settings.json": "", "plain/a": "", ".git/config": "hooksPath = tools/hooks"})
    request = PermissionRequest("r", ToolCall("t", kind, paths=paths, diffs=diffs))
    assert (Gate(Options(project, permissions=Permissions.ACCEPT_EDITS)).decide(request) is not None) == unasked


@pytest.mark.parametrize(("rule", "still_asked"), [("edit(.vscode/**)", [".mcp.json"]), ("edit(**)", []), ("edit", [])])
async def test_an_allow_rule_covers_what_it_matches(rule, still_asked, project):
    assert await asked([".vscode/tasks.json", ".mcp.json"], project, policy=Policy(allow=[rule])) == still_asked
