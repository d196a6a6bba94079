"""`re.compile`, for patterns at the top of a module that every program loads. Most are never used."""

import re
from typing import TYPE_CHECKING

__all__ = ["lazy_pattern"]

if TYPE_CHECKING:
    lazy_pattern = re.compile
else:

    class lazy_pattern:
        """Has a compiled pattern's attributes, and compiles when one is first used."""

        def __init__(self, pattern, flags=0):
            self.pattern, self._flags = pattern, flags

        def __getattr__(self, name):
            if name.startswith("_"):  # as `copy` and `pickle` ask, before there is a pattern
                raise AttributeError(name)
            value = vars(self)[name] = getattr(re.compile(self.pattern, self._flags), name)
            return value
