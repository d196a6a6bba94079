"""Claude Code's command line. Each value is joined to its flag, so that none can be read as a flag."""

from __future__ import annotations

from teamster.model.options import Options, Purpose
from teamster.wire.adapter import Link

_GENERATE_PROMPT = "Answer the request directly, with only the text that it asks for."


def arguments(options: Options, link: Link) -> list[str]:
    # The mode is named because the user's `defaultMode` would apply otherwise.
    args = ["--include-partial-messages", "--permission-prompt-tool=stdio", "--permission-mode=default"]
    if options.model:
        args.append(f"--model={options.model}")
    if options.instructions:
        args.append(f"--append-system-prompt-file={link.private_file('instructions.md', options.instructions)}")
        args.append("--system-prompt-snapshot=off")  # or a resumed session keeps its old instructions
    if not options.project_settings:
        args.append("--setting-sources=user")  # the user's own settings may hold the login
    if options.purpose != Purpose.SESSION:
        args += ["--strict-mcp-config", "--no-session-persistence", '--settings={"disableAllHooks":true}']
    if options.purpose == Purpose.GENERATE:
        args += ["--tools=", "--disable-slash-commands", f"--system-prompt={_GENERATE_PROMPT}"]
    return args
