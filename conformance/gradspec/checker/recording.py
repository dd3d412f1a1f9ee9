"""What recording a user's code gives. It is plain data, and leaves the backend's process."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gradspec.backends.pytorch.surroundings import Subclass
from gradspec.model.errors import UsageError, first_line
from gradspec.model.modes import Mode
from gradspec.model.program import Program


class Complaint(NamedTuple):
    """A fault that was found by running the user's own code."""

    cause: str
    rule: str
    message: str
    script: str | None = None


@dataclass(frozen=True, repr=False)
class Recording(Program):
    modes: tuple[Mode, ...] = (Mode.VJP,)
    # Whether second gradients are left out. Forward mode still needs the directions.
    is_first_order: bool = False
    # The order up to which derivatives must be judged, for a pass.
    least_order: int = 1
    # What the last step raised while it was recorded.
    error: str | None = None
    # The positions of the steps that are at a kink, and of those with a surrogate gradient.
    kinks: tuple[int, ...] = ()
    surrogates: tuple[int, ...] = ()
    # Of the black boxes and checkpoints: the first fault, and the order to which all were judged.
    complaint: Complaint | None = None
    order_of_boxes: int = 2
    unjudged: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    # Of the inputs that are no plain tensors. It names the results that were of it too.
    subclass: Subclass | None = None


@contextlib.contextmanager
def own_errors_refused() -> Iterator[None]:
    """The reference can run out of memory, or fail, and that says nothing of the backend."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        advice = "; use a smaller model or input" * isinstance(error, MemoryError)
        raise UsageError(
            f"gradspec failed on this code: {type(error).__name__}: {first_line(error)}{advice}"
        ) from error


def located(source: str, message: str, *, is_users: bool) -> str:
    owner = "your code, and not in the backend" if is_users else "the backend"
    return f"at {source}: {message}. The fault is in {owner}."
