"""The conformance suite for autograd semantics.

The public surface is the `gradspec` command and the names in `__all__`.
"""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, Any

from .errors import ConformanceError, UsageError

if TYPE_CHECKING:
    from .cases.search import programs
    from .checking.api import check
    from .translating.declaration import Difference, Framework

__version__ = "0.1.0"
__all__ = ["ConformanceError", "Difference", "Framework", "UsageError", "check", "programs"]

# Loaded on first use, so that no command pays for what it does not need.
_LAZY = {
    "Difference": "gradspec.translating.declaration:Difference",
    "Framework": "gradspec.translating.declaration:Framework",
    "check": "gradspec.checking.api:check",
    "programs": "gradspec.cases.search:programs",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'gradspec' has no attribute {name!r}")
    return pkgutil.resolve_name(_LAZY[name])
