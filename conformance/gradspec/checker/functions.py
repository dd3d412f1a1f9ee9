"""`gradspec.check_function`, for a user's own kernels and formulas."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gradspec.blackbox.account import Account, grouped
from gradspec.blackbox.faults import Fault
from gradspec.blackbox.plan import Request, check_in_every_use
from gradspec.blackbox.sizes import Shapes
from gradspec.checker.coverage import Coverage
from gradspec.model.errors import ConformanceError
from gradspec.model.modes import modes_named

_END_OF_A_LONG_LINE = re.compile(r"(?<=^.{300}).{100,}", re.MULTILINE)


def check_function(
    fn: Callable[..., Any],
    *inputs: Any,
    reference: Callable[..., Any] | None = None,
    order: int = 2,
    mutates: Sequence[int | str] = (),
    kwargs: Mapping[str, Any] | None = None,
    shapes: Shapes | None = None,
    subclass: str | None = None,
    mode: str | Sequence[str] = "vjp",
) -> Coverage:
    """Checks the gradients of `fn(*inputs, **kwargs)` in every way that a caller may use it.

    `fn` is any callable or module. The truth is `reference` in float64, or else finite differences
    of `fn`. `order` is 1 or 2. `mutates` has the positions or keywords of the inputs that `fn`
    may overwrite. `shapes` asks for other sizes: it names the dimensions of each input, as in
    `("rows cols", "cols")`, or is a function from a size to the inputs. `subclass` names a module
    with `wrap` and `unwrap`, for a tensor subclass that is more than its values. `mode` names
    the ways to differentiate, such as `"jvp,vmap"`, or is `"all"`.

    Returns what was judged. Raises `ConformanceError` at the first variation that is wrong, and
    `UsageError` if the function cannot be checked.
    """
    __tracebackhide__ = True
    kwargs, modes = {} if kwargs is None else kwargs, modes_named(mode)
    request = Request(fn, inputs, reference, order, mutates, kwargs, shapes, subclass, modes=modes)
    try:
        return coverage_of(check_in_every_use(request))
    except Fault as fault:
        raise conformance_error(explained(fault), fault.script()) from fault.__cause__


def coverage_of(account: Account) -> Coverage:
    unjudged, notes = grouped(account.unjudged), grouped(account.notes)
    return Coverage(
        account.order,
        unjudged,
        notes,
        account.variations,
        has_values=account.has_reference,
        modes=tuple(account.modes),
    )


def explained(fault: Fault) -> str:
    may_be_meant = fault.is_by_differences and fault.rule == "OP-3" and not fault.variation
    return str(fault) + "; if it is meant to be no derivative, give a reference" * may_be_meant


def conformance_error(message: str, script: str) -> ConformanceError:
    """Long tensors would bury the message, so a script that has them also goes to a file."""
    shown = _END_OF_A_LONG_LINE.sub(" ...", script)
    if shown != script:
        with tempfile.NamedTemporaryFile(
            "w", encoding="utf-8", prefix="gradspec-", suffix=".py", delete=False
        ) as file:
            file.write(script)
        shown = f"# With every number: {file.name}\n{shown}"
    error = ConformanceError(f"{message}\n\n{shown}".strip())
    error.reproduction = script
    return error
