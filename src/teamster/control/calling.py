"""Calls the application's functions."""

import inspect
from collections.abc import Callable
from typing import Any

import anyio
import anyio.lowlevel

from teamster.process.pipes import in_thread


class CallbackFailed(Exception):
    """The application's function raised. The original exception is the `__cause__`."""


async def call_back(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Awaits an async function, or runs a plain one in a thread, since it may block. Raises `CallbackFailed`."""
    await anyio.lowlevel.checkpoint_if_cancelled()
    try:
        if inspect.iscoroutinefunction(function):
            value = function(*arguments, **keywords)
        else:  # in a list, since trio refuses a coroutine as a thread's result
            [value] = await in_thread(lambda: [function(*arguments, **keywords)])
        return await value if inspect.isawaitable(value) else value
    except (Exception, SystemExit, anyio.get_cancelled_exc_class()) as error:
        await anyio.lowlevel.checkpoint_if_cancelled()  # cancelling the caller is not a failure of the function
        raise CallbackFailed(f"{type(error).__name__}: {error}") from error
