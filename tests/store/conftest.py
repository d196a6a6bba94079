import contextlib
import uuid
from pathlib import Path

import psutil
import pytest

from tests.store import cluster


@pytest.fixture(scope="session")
def postgres():
    """The socket folder of a private cluster. A test that needs it runs only with --postgres."""
    with cluster.running() as folder:
        yield folder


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
