from pathlib import Path

import pytest

from tests.batch.support import make_repository
from tests.platforms import WINE

ALWAYS_IN_WINE = {
    "test_a_failed_checks_output_is_the_next_prompt",
    "test_each_agent_does_each_job",
    "test_the_work_becomes_one_commit_and_the_dirty_checkout_stays_as_it_is",
    "test_a_crash_of_the_agent_saves_the_work",
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """All other tests here that take a repository are `slow_in_wine`."""
    for item in items if WINE else ():
        is_here = item.path.parent == Path(__file__).parent
        if is_here and "repository" in item.fixturenames and item.originalname not in ALWAYS_IN_WINE:
            item.add_marker(pytest.mark.stress)


@pytest.fixture
def repository(tmp_path):
    return make_repository(tmp_path / "client's café")
