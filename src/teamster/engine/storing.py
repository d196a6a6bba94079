"""A session's calls to its store, which is the application's code and may raise anything, or hang."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from teamster.model.errors import StoreFailed, TeamsterError


@contextmanager
def using_store(seconds: float, shield: bool = False) -> Iterator[None]:
    try:
        with anyio.move_on_after(seconds, shield=shield):
            yield
            return
    except TeamsterError:
        raise
    except Exception as error:
        raise StoreFailed(f"the store failed: {type(error).__name__}: {error}") from error
    raise StoreFailed(f"the store did not answer within {seconds:g} s")
