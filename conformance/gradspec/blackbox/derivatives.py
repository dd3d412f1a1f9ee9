"""Checks the modes that give derivatives of their own: forward mode, and the third order."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from gradspec.blackbox import transforms
from gradspec.blackbox.examination import confirmed, error_of
from gradspec.blackbox.faults import Fault, blaming
from gradspec.blackbox.inquiry import Inquiry
from gradspec.blackbox.trial import ONLY_ONCE, Trial, Use
from gradspec.blackbox.truth import Truth
from gradspec.blackbox.variations import tracked_groups


def jvp(inquiry: Inquiry) -> bool:
    with blaming("FWD-1"):
        uses = list(_with_tangents(inquiry, "jvp", transforms.by_dual_tensors, 1))
        truths = [_established(inquiry, each) for each in uses]
        if truths[0]:  # A function may take another path then.
            use = replace(uses[0], name="jvp with inputs that require grad", tracked=None)
            inquiry.compare(inquiry.attempt(use), truths[0], may_redraw=True)
        return any(truths)


def jvp_jvp(inquiry: Inquiry) -> bool:
    # Differences of a wrong tangent would agree with its own tangent.
    with blaming("FWD-1"):
        if not _established(
            inquiry, next(_with_tangents(inquiry, "jvp-jvp", transforms.by_jvp, 1))
        ):
            return False
    with blaming("FWD-3"):
        return _each_established(
            inquiry, _with_tangents(inquiry, "jvp-jvp", transforms.by_jvp_of_jvp, 2)
        )


def jvp_vjp(inquiry: Inquiry) -> bool:
    if str(inquiry.examination.run(inquiry.point, Use(order=2)).error) == ONLY_ONCE:
        return inquiry.leave("jvp-vjp", ONLY_ONCE)
    way, cotangents = transforms.by_jvp_of_vjp, list(inquiry.point.cotangents)
    with blaming("FWD-4"):
        return _each_established(inquiry, _with_tangents(inquiry, "jvp-vjp", way, 2, cotangents))


def third(inquiry: Inquiry) -> bool:
    if not inquiry.has_vjp:  # The third gradient is held to differences of the second.
        inquiry.examination.second_order(inquiry.point)
    with blaming("MODE-1"):
        return bool(_established(inquiry, Use("third", order=3)))


def _with_tangents(
    inquiry: Inquiry,
    name: str,
    way: Callable[[Trial], None],
    order: int,
    cotangents: Sequence[int] = (),
) -> Iterator[Use]:
    """For all that is tracked, and then for each input alone."""
    everything: tuple[str | int, ...] = (*inquiry.subject.tracked, *cotangents)
    yield (use := Use(name, tracked=(), order=order, way=way, moved=everything))
    for what, names in tracked_groups(inquiry.subject).items():
        if len(names) < len(everything):
            yield replace(use, name=f"{name} by {what} alone", moved=names)


def _each_established(inquiry: Inquiry, uses: Iterator[Use]) -> bool:
    truths = [_established(inquiry, each) for each in uses]
    return any(truths)


def _established(inquiry: Inquiry, use: Use) -> Truth | None:
    """`None` unless a derivative of the use's order was judged. Raises `Fault`."""
    examination = inquiry.examination.of(inquiry.subject)
    if not (trial := inquiry.attempt(use)):
        return None
    # The values, and any gradient, are those of the plain call.
    inquiry.agrees(trial, inquiry.truth, may_redraw=use.way is not None)
    if examination.reference:
        theirs = examination.by_reference(trial).trial
        flaw = error_of(theirs) if theirs.error else _contradiction(theirs, trial.eps)
        if flaw and not _contradiction(_gradient_of_reference(inquiry), trial.eps):
            examination.note(trial, f"finite differences stand in for the reference: {flaw}")
            examination.reference = None
        elif theirs.error:
            examination.leave(trial, f"the gradient is no derivative, and the reference's {flaw}")
            return None
    truth = examination.truth_for(trial, is_example=True)
    return truth if truth.is_confirmed else None


def _gradient_of_reference(inquiry: Inquiry) -> Trial:
    return inquiry.examination.by_reference(inquiry.examination.run(inquiry.point)).trial


def _contradiction(reference: Trial, eps: float) -> str:
    """PyTorch's own formulas are less tried in these modes, and some are wrong."""
    try:
        confirmed(reference, eps, is_thorough=False)
    except Fault as fault:
        return fault.what
    return ""
