"""Which variations a check runs, and in which order. The first fault ends it."""

from __future__ import annotations

import contextlib
import copy
import random
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gradspec.backends.pytorch.global_state import GlobalState
from gradspec.backends.pytorch.precision import full_float32
from gradspec.backends.pytorch.surroundings import subclass_in
from gradspec.blackbox import effects, variations
from gradspec.blackbox.account import Account, grouped, listed
from gradspec.blackbox.examination import Examination, error_of
from gradspec.blackbox.faults import Fault
from gradspec.blackbox.inquiry import Inquiry
from gradspec.blackbox.modes import UNDER_TORCH_FUNC, check_mode
from gradspec.blackbox.outputs import learn_outputs
from gradspec.blackbox.sizes import Shapes, Sizes
from gradspec.blackbox.subclasses import Wrapping, wrapping_by
from gradspec.blackbox.subject import Subject, module_of
from gradspec.blackbox.tensors import is_floating, tensors_in, torch
from gradspec.blackbox.trial import Point, Use
from gradspec.blackbox.truth import Truth
from gradspec.model.errors import UsageError, first_line
from gradspec.model.modes import Mode


@dataclass(frozen=True)
class Request:
    fn: Callable[..., Any]
    inputs: Sequence[Any]
    reference: Callable[..., Any] | None = None
    order: int = 2
    mutates: Sequence[int | str] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    shapes: Shapes | None = None
    # The module with `wrap` and `unwrap`. Without an input of that subclass, all are wrapped.
    subclass: str | None = None
    # For a step of a model: how its tensors of a subclass are made, if it has any.
    wrapping: Wrapping | None = None
    modes: tuple[Mode, ...] = (Mode.VJP,)


class _Example(NamedTuple):
    examination: Examination
    point: Point
    truth: Truth
    outputs: Sequence[Any]


@contextlib.contextmanager
def undisturbing() -> Iterator[None]:
    """Trials seed every generator, and the user's draws must go on as they would have."""
    if not hasattr(torch, "accelerator"):
        raise UsageError(f"a check of a function needs torch 2.6 or later, not {torch.__version__}")
    states = random.getstate(), np.random.get_state()
    count = torch.accelerator.device_count() if torch.accelerator.is_available() else 0
    kind = {"device_type": torch.accelerator.current_accelerator().type} if count else {}
    try:
        with (
            torch.random.fork_rng(range(count), **kind),
            # The function may be a compiled one.
            full_float32(torch, kind.get("device_type", "cpu"), is_traced=True),
            GlobalState(torch, "cpu").kept(),
            torch.inference_mode(False),
            torch.enable_grad(),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def check_in_every_use(request: Request) -> Account:
    """Raises `Fault`, or `UsageError`."""
    with undisturbing():
        _require_valid(request)
        modes = _modes_of(request)
        account = Account(has_reference=bool(request.reference))
        subject = _subject(request)
        sizes = Sizes(subject, request.shapes, request.mutates)
        example = _example(subject, request, account)
        judged, reasons = set[Mode](), list[str]()
        for mode in sorted(modes, key=_turn_of):
            start, is_judged = len(account.unjudged), True
            if mode is Mode.VJP:
                _in_reverse_mode(example, sizes, request.order)
            else:
                is_judged = check_mode(
                    mode, Inquiry(*example[:3], sizes, has_vjp=Mode.VJP in modes)
                )
            judged |= {mode} if is_judged else set()
            reasons += account.unjudged[start:]
    if not judged:
        raise UsageError("\n  ".join(["no mode could be judged:", *grouped(reasons)]))
    account.modes = [each.value for each in Mode if each in judged]
    return account


def _modes_of(request: Request) -> list[Mode]:
    """An order of 2 is no limit."""
    beyond = [each for each in request.modes if each.order > request.order == 1]
    if beyond and set(request.modes) != set(Mode):
        mode = beyond[0]
        raise UsageError(f"the mode {mode.value} has order {mode.order}, so leave out order=1")
    return [each for each in request.modes if each not in beyond]


def _turn_of(mode: Mode) -> int:
    """Second calls need caches that no variation has filled.

    Once a compiled function has met `torch.func`, it may never run compiled again.
    """
    return -1 if mode is Mode.SECOND_CALL else mode in UNDER_TORCH_FUNC


def _in_reverse_mode(example: _Example, sizes: Sizes, order: int) -> None:
    examination, point, truth, outputs = example
    subject = examination.subject
    _with_any_cotangent(example)
    examination.compare(truth, variations.in_own_strides(subject))
    examination.compare(truth, variations.of_inputs(subject, point))
    examination.compare(truth, variations.with_the_negative_bit(subject, point))
    examination.compare(truth, variations.of_flags(subject))
    examination.compare(truth, variations.of_calls(subject, examination.rng))
    examination.compare(truth, variations.overwrites(subject, point, outputs))
    for other, uses in variations.input_points(subject, point):
        examination.judge(other, uses)
    for resized, other in sizes.points(point, examination.rng, examination.account):
        examination.of(resized).judge(other)
    if order == 2:
        examination.second_order(point)


def check_as_used(request: Request, account: Account) -> None:
    """For a step of a model, whose inputs are what they are."""
    with undisturbing():
        subject = _subject(request)
        example = _example(subject, request, account)
        example.examination.compare(example.truth, variations.in_own_strides(subject))
        _with_any_cotangent(example)
        inquiry = Inquiry(*example[:3], Sizes(subject, None, request.mutates), has_vjp=True)
        for mode in sorted(set(request.modes) - {Mode.VJP}, key=lambda e: (e.order, e.value)):
            check_mode(mode, inquiry)
        if request.order == 2:
            example.examination.second_order(example.point)


def _subject(request: Request) -> Subject:
    wrapping, is_named = request.wrapping, request.subclass is not None
    if request.subclass is not None:
        devices = (each.device for _, each in tensors_in((request.inputs, request.kwargs)))
        wrapping = wrapping_by(subclass_in(request.subclass), next(devices, "cpu"))
    subject = Subject(request.fn, request.inputs, request.kwargs, request.mutates, wrapping)
    if not subject.wrapped:
        subject.wrapped = set(subject.example) if is_named else set()
        subject.wrapping = wrapping if is_named else None
    return subject


def _with_any_cotangent(example: _Example) -> None:
    examination, point, truth, _ = example
    examination.compare(truth, variations.of_cotangents(examination.subject, point))
    for other, uses in variations.cotangent_points(examination.subject, point):
        examination.judge(other, uses)


def _require_valid(request: Request) -> None:
    fn, reference = request.fn, request.reference
    for name, each in {"fn": fn, "reference": fn if reference is None else reference}.items():
        if isinstance(each, type) and issubclass(each, torch.autograd.Function):
            raise UsageError(f"pass {each.__name__}.apply, and not the class")
        if not callable(each):
            raise UsageError(f"`{name}` must be callable, and is a {type(each).__name__}")
        if (module := module_of(each)) is not None:
            _require_copyable(name, module)
    if type(request.order) is not int or request.order not in (1, 2):
        raise UsageError(f"order must be 1 or 2, not {request.order!r}")
    if not isinstance(request.mutates, list | tuple):
        raise UsageError(f"`mutates` must be a tuple of positions, not {request.mutates!r}")
    if not isinstance(request.kwargs, Mapping) or any(type(e) is not str for e in request.kwargs):
        raise UsageError("`kwargs` must be a dict whose keys are strings")
    lacking = [each for each in _state_of(fn) if each not in _state_of(reference)]
    if reference is not None and lacking:
        raise UsageError(f"the reference must be a module that also has {lacking[0]}")


def _state_of(fn: Any) -> dict[str, Any]:
    if (module := module_of(fn)) is None:
        return {}
    return dict(module.named_parameters(remove_duplicate=False)) | dict(module.named_buffers())


def _require_copyable(name: str, module: Any) -> None:
    """Each trial calls a copy, which has the trial's tensors in place of the user's."""
    if isinstance(module, torch.jit.ScriptModule):
        raise UsageError(
            f"the parameters of a scripted `{name}` cannot be varied; pass the original"
        )
    try:
        copy.deepcopy(
            module, {id(each): each for each in (*module.parameters(), *module.buffers())}
        )
    except Exception as error:
        raise UsageError(f"`{name}` must allow copy.deepcopy: {first_line(error)}") from error


def _example(subject: Subject, request: Request, account: Account) -> _Example:
    if not subject.tracked:
        raise UsageError("no input or parameter requires grad; call requires_grad_() on one")
    point = Point("", subject.values())
    learn_outputs(subject, request.reference)
    if count := subject.held:
        account.unjudged.append(
            f"the gradient of {count} tensor{'s' * (count > 1)} that `fn` holds itself; "
            "pass each as an input, or pass the module that has it"
        )
    examination = Examination(subject, request.reference, account)
    forward = examination.run(point, Use(order=0))
    effects.require_no_write(forward)
    point = examination.with_vectors(point, forward.outputs)
    if not point.cotangents:
        why = error_of(forward) if forward.error else "no output requires grad"
        raise UsageError(f"there is no gradient to check: {why}")
    for at, each in enumerate(forward.outputs):
        if is_floating(each) and at not in point.cotangents:
            account.notes.append(f"{subject.output(at)} does not require grad")
    plain = examination.run(point)
    effects.require_no_write(plain)
    if plain.error and plain.is_refused:
        raise UsageError(f"there is no gradient to check: {error_of(plain)}") from plain.error
    if plain.error:
        raise Fault(plain, "OP-3", error_of(plain)) from plain.error
    effects.require_counted_writes(forward)
    examination.get_to_know(plain)
    reference = request.reference and examination.by_reference(plain).trial
    if reference and reference.error:
        examination.truth_for(forward)  # A wrong shape makes the reference refuse the cotangent.
        message = f"in float64, the reference's {error_of(reference)}"
        raise UsageError(message) from reference.error
    account.notes += effects.require_declared_aliases(plain, reference)
    if subject.wrapping:
        names = [name for name in subject.example if name in subject.wrapped]
        account.notes.append(f"{listed(names)} ran as {subject.wrapping.kind.__name__}")
    truth = examination.truth_for(plain, is_example=True)
    if not account.order:
        advice = "; give a reference, or other values" if not reference else ""
        raise UsageError(
            "no gradient could be judged: each is empty, at a kink, not finite, "
            f"or lost in rounding{advice}"
        )
    return _Example(examination, point, truth, plain.outputs)
