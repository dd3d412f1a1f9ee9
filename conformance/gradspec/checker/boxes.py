"""The steps of a user's code that the reference cannot run. Each is checked as a black box."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from gradspec.backends.pytorch.global_state import GlobalState
from gradspec.blackbox.account import Account
from gradspec.blackbox.faults import Fault
from gradspec.blackbox.plan import Request, check_as_used
from gradspec.blackbox.tensors import torch
from gradspec.checker.recording import Complaint, located
from gradspec.model.errors import UsageError
from gradspec.model.modes import Mode


@dataclass(frozen=True)
class Box:
    name: str
    source: str
    # With copies of the operands.
    request: Request
    # A custom Function or operator, as opposed to one of PyTorch's.
    is_users: bool
    has_gradient: bool
    # The statements by which the code had chosen kernels.
    switches: tuple[str, ...] = ()

    @property
    def owner(self) -> Any:
        """The class of a custom Function, or the operator of an overload."""
        return _owner_of(self.request.fn)


def _owner_of(function: Any) -> Any:
    function = getattr(function, "_opoverload", function)  # What `custom_op` returns.
    owner = getattr(function, "__self__", None)
    return owner if isinstance(owner, type) else getattr(function, "overloadpacket", function)


@dataclass
class Outcome:
    complaint: Complaint | None = None
    order: int = 2
    notes: list[str] = field(default_factory=list)
    unjudged: list[str] = field(default_factory=list)


def check_boxes(
    boxes: Iterable[Box],
    order: int,
    modes: tuple[Mode, ...],
    surrogates: Collection[Any],
    *,
    is_demanded: bool,
) -> Outcome:
    """Unless the order `is_demanded`, a custom Function need not have a second gradient."""
    outcome, checked, skipped = Outcome(), defaultdict[str, set[str]](set), set[str]()
    for box in boxes:
        where = f"{box.name} at {box.source}"
        if not (box.has_gradient and order):
            skipped.add(box.name)
            continue
        if any(box.owner is _owner_of(each) for each in surrogates):
            outcome.unjudged.append(f"{where}: its gradient is declared a surrogate")
            continue
        account = Account()
        try:
            with GlobalState(torch, "cpu").kept():
                exec("\n".join(box.switches), {"torch": torch})
                check_as_used(replace(_reduced(box), order=order, modes=modes), account)
        except UsageError as error:
            outcome.unjudged.append(f"{where}: {error}")
            continue
        except Fault as fault:
            if not _is_beside_the_point(box, fault, is_demanded=is_demanded):
                outcome.complaint = _complaint(box, fault)
                break
            outcome.unjudged.append(f"{where}: `check_function` would fail it: {fault}")
        checked[box.name].add(box.source)
        outcome.order = min(outcome.order, account.order)
        outcome.unjudged += [f"{where}: {each}" for each in account.unjudged]
    outcome.notes = [
        f"{name} was checked as a black box, by finite differences, at {source}"
        for name, sources in checked.items()
        for source in sorted(sources)
    ]
    if skipped:
        names = ", ".join(sorted(skipped))
        outcome.unjudged.append(f"the values of {names}, which the reference cannot compute")
    return outcome


def _is_beside_the_point(box: Box, fault: Fault, *, is_demanded: bool) -> bool:
    """An error for a cotangent that the model may never give is loud, and so does no harm."""
    if fault.trial.use.order == 2:
        return box.is_users and not is_demanded
    return bool(fault.trial.error and fault.variation)


def _reduced(box: Box) -> Request:
    """The singular vectors beyond the rank are arbitrary, and PyTorch gives them no gradient."""
    request, options = box.request, {"linalg_svd": {"full_matrices": False}, "svd": {"some": True}}
    if box.is_users or box.name not in options:
        return request
    return replace(
        request, inputs=request.inputs[:1], kwargs={**request.kwargs, **options[box.name]}
    )


def _complaint(box: Box, fault: Fault) -> Complaint:
    may_be_meant = box.is_users and fault.is_by_differences and not fault.variation
    advice = "; if it is meant to be no derivative, list it in `surrogates`" * may_be_meant
    what = f"as a black box, {fault if fault.variation else fault.what}{advice}"
    if not box.is_users and fault.trial.use.order == 2:  # Its backward is not the user's to mend.
        what = f"{what.partition('; ')[0]}; order=1 leaves that out"
    message = located(box.source, what, is_users=box.is_users)
    start = "".join(f"\n{each}" for each in box.switches)
    script = fault.script().replace("\ndef call(", f"{start}\ndef call(", 1)
    return Complaint(box.name, fault.rule, message, script)
