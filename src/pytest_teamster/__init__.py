"""teamster's pytest fixtures. They are a separate package, so that a suite that uses none never imports teamster."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from teamster import Runtime, sync
    from teamster.testing import ScriptedModel


@pytest.fixture
def mock_runtime() -> Callable[..., Runtime]:
    """Gives `Runtime.with_mock`. The mock starts no process, so the runtime need not be closed."""
    from teamster import Runtime

    return Runtime.with_mock


@pytest.fixture
def sync_mock_runtime() -> Iterator[Callable[..., sync.Runtime]]:
    """Gives a function like `teamster.sync.Runtime.with_mock`, whose runtimes are closed after the test."""
    from teamster import sync

    with contextlib.ExitStack() as stack:
        yield lambda script, **settings: stack.enter_context(sync.Runtime.with_mock(script, **settings))


@pytest.fixture
def scripted_model() -> Iterator[Callable[..., ScriptedModel]]:
    """Gives a function like `ScriptedModel`, whose servers are already running and are stopped after the test."""
    from teamster.testing import ScriptedModel

    with contextlib.ExitStack() as stack:
        yield lambda script, **settings: stack.enter_context(ScriptedModel(script, **settings))
