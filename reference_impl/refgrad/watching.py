"""The one hook through which an oracle watches the reference, and learns more than its results.

A watched reference is lenient. It keeps a copy of all that a backend may save, and runs on where
PyTorch refuses a program that has a meaning. That gives the true gradient of such a program.
"""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

from .errors import violation

if TYPE_CHECKING:
    from .arguments import Arguments
    from .operator import Operator
    from .tensors import VersionCounter

# An event is the id of a rule that applies, or one of these.
KINK = "kink"  # An operator was recorded at a point where it has no derivative.
TIE = "tie"  # It returned an index where another would have been as right.
ROUNDED_TIE = "rounded tie"  # It chose between two equal sums, which rounding may part.
ON_A_CUT = "on a cut"  # The sign of a zero has chosen the side of a branch cut (CPLX-4).
SURROGATE = "surrogate"  # Its gradient is, by design, not its derivative.


class Watcher(Protocol):
    def run(self, operator: Operator[Any], args: Arguments) -> Any:
        """Calls `operator.function`, and may ask `operator.events` about the arguments.

        Whoever sets the watcher has silenced NumPy's warnings, which is too slow for each call.
        """

    def ignores(self, operator: Operator[Any]) -> bool:
        """Whether `run` would only call the function."""

    def on_event(self, event: str) -> None: ...

    def on_save(self, counter: VersionCounter) -> bool:
        """Whether a write may yet follow, so that the tensor needs a copy."""

    def on_detach(self, counter: VersionCounter) -> None: ...

    def on_refusal(self, rule: str) -> None: ...


WATCHER: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def report(event: str) -> None:
    if watcher := WATCHER.get():
        watcher.on_event(event)


def refuse_unless_watched(rule: str, message: str, kind: type[Exception] = RuntimeError) -> None:
    if not (watcher := WATCHER.get()):
        raise violation(rule, message, kind)
    watcher.on_refusal(rule)
