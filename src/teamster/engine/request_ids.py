"""The ids that the application sees on requests.

Agents number their requests from the start in each process. An answer that was meant for an earlier process must not
fit a new request, so each id gets a random prefix.
"""

from __future__ import annotations

from collections.abc import Iterable

from teamster.engine.turn import new_id

_SEPARATOR = "_"  # a UUID has none


def public_id(adapters_id: str, pending_ids: Iterable[str]) -> str:
    """The id of the pending request that the adapter means, or else one that has never been used."""
    same = (id for id in pending_ids if adapter_id(id) == adapters_id)
    return next(same, None) or f"{new_id()}{_SEPARATOR}{adapters_id}"


def adapter_id(request_id: str) -> str:
    """The adapter's own id for a request. A request that teamster made has only one id."""
    return request_id.split(_SEPARATOR, 1)[-1]
