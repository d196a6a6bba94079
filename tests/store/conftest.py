import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
import uuid
from pathlib import Path

import psutil
import pytest

# Read now, since each test has an empty PATH. Debian keeps the server's programs off it.
INITDB = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


@pytest.fixture(scope="session")
def postgres():
    """The socket folder of a private cluster. A test that needs it runs only with --postgres."""
    import psycopg

    assert INITDB, "--postgres needs PostgreSQL's initdb: apt-get install postgresql"
    with tempfile.TemporaryDirectory(prefix="pg-") as folder:
        run_as = {"cwd": folder, "env": {}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            run_as |= {"user": "nobody", "group": os.stat(folder).st_uid, "extra_groups": []}
        initdb = [INITDB, "-D", "data", "-U", "teamster", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **run_as)
        command = [Path(INITDB).resolve().with_name("postgres"), "-D", "data", "-k", folder, "-h", "", "-F"]
        with subprocess.Popen(command, **run_as) as server:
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


@pytest.fixture
def new_conninfo(postgres):
    """Makes an empty schema, and returns the way to it."""
    import psycopg

    def make():
        server, schema = f"host={postgres} user=teamster dbname=postgres", f"s{uuid.uuid4().hex}"
        with psycopg.connect(server) as connection:
            connection.execute(f"CREATE SCHEMA {schema}")
        return f"{server} application_name={schema} options=-csearch_path={schema}"

    return make


@pytest.fixture
def silence(postgres):
    """A context in which the private cluster's processes are stopped, with their sockets still open."""

    @contextlib.contextmanager
    def stopped():
        server = psutil.Process(int(Path(postgres, "data", "postmaster.pid").read_text().split()[0]))
        with contextlib.ExitStack() as resume:
            server.suspend()
            resume.callback(server.resume)
            for process in server.children():
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()
                    resume.callback(process.resume)
            yield

    return stopped
