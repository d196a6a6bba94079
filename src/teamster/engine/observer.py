"""The type of `Runtime(observers=...)`, in a file that is quick to import."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from teamster.model.events import Event

if TYPE_CHECKING:
    from teamster.engine.session import Session

Observer = Callable[["Session"], AbstractContextManager[Callable[[Event], object]]]
"""A function of a session that returns a context manager, which is entered at `open` and left at the close.

The context manager's value is a function that is called with each event. It must not block.
"""
