"""The watchdog process. It waits on stdin and, when the host is gone, ends the families that it was told about.

A line is `MARK PID BORN` to watch a family, or `MARK` to forget it. Nothing is imported until there is work.
"""

import sys


def main() -> None:
    watched: dict[str, list[str]] = {}
    for line in sys.stdin:
        mark, *identity = line.split()
        if identity:
            watched[mark] = identity
        else:
            watched.pop(mark, None)
    if watched:
        import runpy

        family_file, psutil_folder = sys.argv[1:]
        sys.path.append(psutil_folder)
        family = runpy.run_path(family_file)
        family["end"]([family["Family"](mark, int(pid) or None, float(born)) for mark, (pid, born) in watched.items()])


if __name__ == "__main__":
    main()
