"""A user's function or module, with its inputs, as a program."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gradreport.results import Backend
from gradspec.blackbox.account import listed
from gradspec.blackbox.tensors import tensors_in
from gradspec.cases.builder import Builder, Refused
from gradspec.checker.boxes import check_boxes
from gradspec.checker.detours import detours
from gradspec.checker.recorder import Recorder, Refusal
from gradspec.checker.recording import Recording
from gradspec.checker.sources import source_line
from gradspec.checker.stand_ins import StandIns
from gradspec.model.arrays import Array, is_complex
from gradspec.model.errors import UsageError
from gradspec.model.modes import Mode, up_to_order
from gradspec.model.program import Program, Step
from gradspec.oracle.audit import auditing
from refgrad.watching import KINK, SURROGATE, TIE


@dataclass(frozen=True)
class UserCode:
    program: Callable[..., Any]
    inputs: Sequence[Any]
    # `None` for as high as the backend goes.
    order: int | None = None
    cotangents: Sequence[Any] | None = None
    after: Callable[[Any, Any], Any] | None = None
    # The custom Functions and operators whose gradient is meant to be no derivative.
    surrogates: Sequence[Any] = ()
    # A reproduction is there to show one fault, which need not be in a gradient.
    is_reproduction: bool = False
    modes: tuple[Mode, ...] = (Mode.VJP,)


class _Lacks(Exception):
    """The reference has the operator of a step, but not in that form."""

    def __init__(self, step: Step, error: object) -> None:
        super().__init__(f"{step.source}: the reference lacks this form of {step.op}: {error}")
        self.call = step.op, str(step.source)


def record(code: UserCode, torch: Any, device: str, backend: Backend | None = None) -> Recording:
    highest = backend.abilities.order if backend and backend.abilities else 2
    if code.order is not None and (type(code.order) is not int or code.order not in (0, 1, 2)):
        raise UsageError(f"order must be 0, 1 or 2, not {code.order!r}")
    if backend and (code.order or 0) > highest:
        raise UsageError(
            f"order {code.order} cannot be judged, since {backend.name} has only order {highest}"
        )
    if not isinstance(code.surrogates, list | tuple):
        raise UsageError("`surrogates` must be a list of custom Functions and operators")
    lacked = set[tuple[str, str]]()
    while True:
        try:
            recorder = Recorder(torch, device, lacked, backend.name if backend else "torch")
            return _record(code, recorder, highest)
        except _Lacks as lack:  # Next time, that call is a black box.
            if lack.call in lacked:
                raise UsageError(str(lack)) from None
            lacked.add(lack.call)


def _record(code: UserCode, recorder: Recorder, highest: int) -> Recording:
    torch = recorder.torch
    tensors, steps = recorder.tensors, recorder.steps
    tensors.labels = dict(_labels(code, torch))
    outputs: list[str] = []
    length, raised, complaint = None, None, None
    try:
        with (
            recorder.lookout.state.kept(),
            torch.inference_mode(False),
            torch.enable_grad(),
            _buffers_kept(code.program, torch),
            detours(recorder),
        ):
            for each in _tensors_in(code.inputs):
                recorder.admit(each, is_argument=True)
            with recorder.mode():
                returned = code.program(*code.inputs)
            outputs = [recorder.admit(each) for each in _tensors_in(returned)]
            outputs += recorder.cutter.operands
            length = len(steps)
            if code.after:
                results = returned if isinstance(returned, tuple) else (returned,)
                with recorder.mode():
                    code.after(code.inputs, results)
            recorder.lookout.require_nothing_written()
            with recorder.paused():
                recomputed = (e.complaint(tensors) for e in recorder.checkpoints)
                complaint = next(filter(None, recomputed), None)
    except UsageError:
        raise
    except (Exception, SystemExit, Refusal) as error:
        if recorder.refusal:
            raise UsageError(recorder.refusal) from None
        frames = reversed(list(traceback.walk_tb(error.__traceback__)))
        raised = UsageError(f"{source_line(frames)} raised {type(error).__name__}: {error}")
        raised.__cause__ = error
        if not (recorder.failed and recorder.failed[1] is error):
            raise raised from error
        # It is the backend's fault, not the user's, if the reference accepts the step.
        steps.append(recorder.failed[0])
        outputs, length = [], None
    if recorder.refusal:
        raise UsageError(recorder.refusal)
    if not steps:
        raise UsageError("there is nothing to check: the code does nothing with its inputs")
    length = len(steps) if length is None else length
    body, after = tuple(steps[:length]), tuple(steps[length:])
    draft = replace(tensors.program, body=body, after=after, outputs=tuple(dict.fromkeys(outputs)))
    draft = replace(draft, tracked=()) if code.order == 0 else draft
    program, events = _completed(draft, raised)
    program = replace(program, has_arbitrary_values=True)
    if code.cotangents is not None and program.cotangents:
        returned = [*dict.fromkeys(outputs[: len(outputs) - len(recorder.cutter.operands)])]
        cotangents = {**program.cotangents} | _given_cotangents(code, program, returned, tensors)
        program = program.with_vectors(cotangents, program.directions)
    least_order = 0 if code.is_reproduction else 1 if code.order is None else code.order
    fields = {each.name: getattr(program, each.name) for each in dataclasses.fields(program)}
    order = highest if code.order is None else code.order
    modes = up_to_order(code.order, code.modes)
    is_demanded = code.order == 2 or any(each.order > 1 for each in modes)
    boxes = check_boxes(
        recorder.cutter.boxes.values(), order, modes, code.surrogates, is_demanded=is_demanded
    )
    return Recording(
        **fields,
        modes=modes,
        is_first_order=code.order == 1,
        least_order=least_order,
        error=str(raised) if raised else None,
        kinks=tuple(events[KINK]),
        surrogates=tuple(events[SURROGATE]),
        complaint=complaint or boxes.complaint,
        order_of_boxes=boxes.order,
        unjudged=tuple(dict.fromkeys(recorder.asides.unjudged + boxes.unjudged)),
        notes=(*_about_the_subclass(tensors), *boxes.notes),
        subclass=tensors.subclass,
        warnings=tuple(dict.fromkeys(recorder.asides.warnings)),
    )


def _about_the_subclass(tensors: StandIns) -> Iterator[str]:
    if tensors.wrapping and (subclass := tensors.subclass):
        names = list(filter(subclass.wraps, tensors.program.inputs))
        yield f"{listed(names)} ran as {tensors.wrapping.kind.__name__}"


def _completed(draft: Program, raised: UsageError | None) -> tuple[Program, dict[str, list[int]]]:
    """Runs the steps on the reference, which says what has a gradient, and where events are."""
    builder, outputs = Builder.at_start_of(draft), draft.outputs
    events: dict[str, list[int]] = {KINK: [], SURROGATE: []}
    with auditing(builder.audit) as audit:
        for position, step in enumerate(draft.body + draft.after):
            try:
                (builder.do if position < len(draft.body) else builder.afterwards)(step)
            except Refused as refusal:
                if raised:
                    raise raised from raised.__cause__
                if refusal.rule == "OP-6":
                    raise _Lacks(step, refusal.__cause__) from None
                outputs = ()
                break
            except MemoryError:
                raise
            except Exception as error:
                raise raised or _Lacks(step, error) from None
            if audit.tied and _has_a_used_index(draft, builder, position):
                raise _Lacks(step, "it returns one of several right indices")
            audit.events.discard(TIE)
            for event in audit.events & events.keys():
                events[event].append(position)
                audit.events.remove(event)
            if audit.undefined:
                rule = min(audit.undefined)
                raise UsageError(
                    f"{step.source}: this has no meaning; see `gradspec explain {rule}`"
                )
        if raised and audit.waived:
            raise raised
        return builder.finish(outputs), events


def _has_a_used_index(draft: Program, builder: Builder, position: int) -> bool:
    step, *later = (draft.body + draft.after)[position:]
    indices = {name for name in step.results if not builder[name].dtype.can_require_grad}
    return any(indices.intersection(each.operands) for each in later)


def _given_cotangents(
    code: UserCode, program: Program, returned: list[str], stand_ins: StandIns
) -> dict[str, Array]:
    scope, tensors = stand_ins.scope, stand_ins.scope.tensors
    given = code.cotangents if isinstance(code.cotangents, tuple | list) else [code.cotangents]
    names = [e for e in returned if len(given) == len(returned) or e in program.cotangents]
    if len(given) != len(names):
        raise UsageError(f"`cotangents` has {len(given)} entries for {len(returned)} outputs")
    chosen = {}
    for name, each in zip(names, given, strict=True):
        if name in program.cotangents:
            if getattr(each, "shape", None) != tensors[name].shape or not hasattr(each, "grad"):
                raise UsageError(
                    f"a cotangent must be a tensor of shape {list(tensors[name].shape)}"
                )
            values = scope.read(stand_ins.held(each))
            if is_complex(values) != tensors[name].is_complex():
                raise UsageError("a cotangent must be complex just where its output is")
            chosen[name] = np.asarray(values, program.cotangents[name].dtype)
    if not (code.is_reproduction or any(each.any() for each in chosen.values())):
        raise UsageError("the cotangents are all zero, so every gradient would be too")
    return chosen


def _tensors_in(value: Any) -> Iterator[Any]:
    return (each for _, each in tensors_in(value))


def _labels(code: UserCode, torch: Any) -> Iterator[tuple[int, str]]:
    function = code.program
    if isinstance(function, torch.nn.Module):
        for name, each in [*function.named_parameters(), *function.named_buffers()]:
            yield id(each), name
        function = function.forward
    yield from ((id(each), "x") for each in _tensors_in(code.inputs))
    if inspect.isfunction(function) or inspect.ismethod(function):
        with contextlib.suppress(ValueError):  # It wraps a builtin, which has no signature.
            names = inspect.signature(function).parameters
            yield from zip(map(id, code.inputs), names, strict=False)


@contextlib.contextmanager
def _buffers_kept(function: Any, torch: Any) -> Iterator[None]:
    """Writes go to stand-ins, but a module can also assign another tensor to a buffer's name."""
    modules = function.modules() if isinstance(function, torch.nn.Module) else ()
    saved = [(module, list(module._buffers.items())) for module in modules]
    try:
        yield
    finally:
        for module, buffers in saved:
            for name, each in buffers:
                module._buffers[name] = each
