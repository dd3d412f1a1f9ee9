"""The conformance suite for autograd semantics.

The public surface is the `gradspec` command and the names in `__all__`.
"""

from __future__ import annotations

import pkgutil
from typing import TYPE_CHECKING, Any

from gradspec.model.errors import ConformanceError, UsageError
from gradspec.model.version import VERSION

if TYPE_CHECKING:
    from gradspec.backends.adapters.declaration import Difference, Framework
    from gradspec.cases.search.strategy import programs
    from gradspec.checker.api import check
    from gradspec.checker.functions import check_function

__version__ = VERSION
__all__ = [
    "ConformanceError",
    "Difference",
    "Framework",
    "UsageError",
    "check",
    "check_function",
    "programs",
]

# Loaded on first use, so that no command pays for what it does not need.
_LAZY = {
    "Difference": "gradspec.backends.adapters.declaration:Difference",
    "Framework": "gradspec.backends.adapters.declaration:Framework",
    "check": "gradspec.checker.api:check",
    "check_function": "gradspec.checker.functions:check_function",
    "programs": "gradspec.cases.search.strategy:programs",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'gradspec' has no attribute {name!r}")
    return pkgutil.resolve_name(_LAZY[name])
