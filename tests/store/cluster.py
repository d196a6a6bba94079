"""A private PostgreSQL server, which listens only on a socket in its own folder."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

# Read now, since each test has an empty PATH. Debian keeps the server's programs off the PATH.
INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


def program(name):
    assert INITDB, "this needs PostgreSQL's server: apt-get install postgresql"
    return Path(INITDB).resolve().with_name(name)


@contextlib.contextmanager
def running():
    """Yields the folder of the server's socket."""
    import psycopg

    with tempfile.TemporaryDirectory(prefix="pg-") as folder:
        run_as = {"cwd": folder, "env": {}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            run_as |= {"user": "nobody", "group": os.stat(folder).st_uid, "extra_groups": []}
        initdb = [program("initdb"), "-D", "data", "-U", "teamster", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **run_as)
        with subprocess.Popen([program("postgres"), "-D", "data", "-k", folder, "-h", "", "-F"], **run_as) as server:
            try:
                while True:
                    try:
                        psycopg.connect(host=folder, user="teamster", dbname="postgres").close()
                        break
                    except psycopg.OperationalError:
                        assert server.poll() is None, "PostgreSQL did not start"
                        time.sleep(0.05)
                yield folder
            finally:
                server.send_signal(signal.SIGINT)
