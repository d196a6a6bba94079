import pytest

from teamster import SqliteStore
from tests.rollback.support import sh


@pytest.fixture
def anyio_backend():
    # These tests are about the disk. tests/history runs checkpoints on trio as well.
    return "asyncio"


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "my project").mkdir()
    sh(
        folder,
        """git init -q; printf 'data/\n*.log\n' > .gitignore; mkdir -p d/e data/raw; chmod 700 data
        echo alpha > a; echo beta, longer > b; echo gamma, longer still > d/e/c; ln -s a link; chmod 600 b
        echo 'the only copy of the survey' > data/a.csv; echo 'raw readings' > data/raw/r.bin; echo x > d/run.log""",
    )
    return folder


@pytest.fixture
async def store(tmp_path, anyio_backend):
    async with SqliteStore(tmp_path / "sessions.sqlite3") as store:
        yield store
