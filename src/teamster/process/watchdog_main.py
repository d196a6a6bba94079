"""The watchdog process. It waits on stdin and, when the host is gone, ends the families that it was told about.

| Line                                     | Meaning                                     |
| `MARK PID BORN`                          | Watch a family                              |
| `MARK`                                   | Forget it                                   |
| `survey` or `end MARK BORN GRACE BIRTHS` | Do that now, and reply `ACTION MARK BIRTHS` |

Nothing is imported until there is work.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def main() -> None:
    watched: dict[str, list[str]] = {}
    for line in sys.stdin:
        first, *rest = line.split()
        if first in ("survey", "end"):
            act(first, *rest)
        elif rest:
            watched[first] = rest
        else:
            watched.pop(first, None)
    if watched:
        family = load_family()
        family["end"]([family["Family"](mark, int(pid) or None, float(born)) for mark, (pid, born) in watched.items()])


def act(action: str, mark: str, born: str, grace: str, *births: str) -> None:
    import contextlib
    import os

    family = load_family()
    known = family["Family"](mark, None, float(born))
    known.births.update(family["parse_births"](births))
    with contextlib.suppress(OSError):  # the host may have died, and its other families are still to be ended
        if action == "end":
            family["end"]([known], float(grace))
        else:
            known.survey()
        os.write(sys.stdout.fileno(), f"{action} {mark} {family['format_births'](known.births)}\n".encode())


def load_family() -> "dict[str, Any]":
    import runpy

    family_file, psutil_folder = sys.argv[1:]
    if psutil_folder not in sys.path:
        sys.path.append(psutil_folder)
    return runpy.run_path(family_file)


if __name__ == "__main__":
    main()
