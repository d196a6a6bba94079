"""What checkpoints, rollbacks and backups share."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, ParamSpec, TypeVar

import anyio.to_thread

from teamster.model.options import Options

if TYPE_CHECKING:
    from teamster.store.backups import Backups

_Params = ParamSpec("_Params")
_Value = TypeVar("_Value")


async def finish_in_thread(
    work: Callable[_Params, _Value], /, *args: _Params.args, **keywords: _Params.kwargs
) -> _Value:
    """Run blocking work on files. A cancel waits for it, so that nothing is left half done."""
    return await anyio.to_thread.run_sync(partial(work, *args, **keywords), limiter=anyio.CapacityLimiter(1))


def backups_of(options: Options) -> Backups:
    """The backups of the session's folder. A tenant of a store sees only its own."""
    from teamster.store.backups import Backups

    return Backups(options.cwd, options.store.scope if options.store else "")
