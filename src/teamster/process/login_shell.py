"""PATH as the user's terminal has it, for programs started from a desktop."""

import logging
import os
import signal
import subprocess
import sys
import tempfile

_TIMEOUT_SECONDS = 5


def login_path(current: str) -> str:
    """The login shell's PATH, then `current`."""
    if sys.platform == "win32":  # desktop programs already get the user's PATH
        return current
    # Interactive, since version managers hook into the rc file. Output goes to a file: a daemon may hold a pipe open.
    command = [os.environ.get("SHELL") or "/bin/sh", "-i", "-l", "-c", "echo; /usr/bin/env"]
    null = subprocess.DEVNULL
    with tempfile.TemporaryFile() as output:
        try:
            with subprocess.Popen(command, stdin=null, stdout=output, stderr=null, start_new_session=True) as shell:
                try:
                    shell.wait(_TIMEOUT_SECONDS)
                finally:
                    if shell.returncode is None:  # kill the group, to end a start-up command that hangs too
                        os.killpg(shell.pid, signal.SIGKILL)
        except (OSError, subprocess.TimeoutExpired) as error:
            logging.getLogger("teamster").warning("could not read PATH from the login shell: %s", error)
        output.seek(0)
        paths = [os.fsdecode(line[5:].rstrip(b"\n")) for line in output if line.startswith(b"PATH=")]
    return os.pathsep.join([*paths[-1:], current])
