"""A user's function or module, with its inputs, as a program."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from refgrad.audit import auditing
from refgrad.dtypes import Array

from ..cases.builder import Builder, Refused
from ..eager import read
from ..errors import UsageError
from ..program import Program, Step
from .recorder import Recorder, Refusal


@dataclass(frozen=True)
class UserCode:
    program: Callable[..., Any]
    inputs: Sequence[Any]
    order: int = 2
    cotangents: Sequence[Any] | None = None
    after: Callable[[Any, Any], Any] | None = None


def record(code: UserCode, torch: Any, device: str) -> Program:
    if type(code.order) is not int or code.order not in (1, 2):
        raise UsageError(f"order must be 1 or 2, not {code.order!r}")
    recorder = Recorder(torch, device)
    tensors, steps = recorder.tensors, recorder.steps
    tensors.labels = dict(_labels(code, torch))
    outputs: list[str] = []
    length, raised = None, None
    try:
        with torch.inference_mode(False), torch.enable_grad(), _buffers_kept(code.program, torch):
            for each in _tensors_in(code.inputs, torch):
                recorder.accept_history_of([each])
                recorder.require_ordinary(each)
                tensors.name_of(each)
            with recorder.mode():
                returned = code.program(*code.inputs)
            for each in _tensors_in(returned, torch):
                recorder.require_ordinary(each)
                outputs.append(tensors.name_of(each))
            length = len(steps)
            if code.after:
                listed = returned if isinstance(returned, tuple) else (returned,)
                with recorder.mode():
                    code.after(code.inputs, listed)
    except Refusal as refusal:
        raise UsageError(str(refusal)) from None
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        frames = reversed(list(traceback.walk_tb(error.__traceback__)))
        raised = UsageError(
            f"{recorder.source_line(frames)} raised {type(error).__name__}: {error}"
        )
        raised.__cause__ = error
        if not (recorder.failed and recorder.failed[1] is error):
            raise raised from error
        # It is the backend's fault, not the user's, if the reference accepts the step.
        steps.append(recorder.failed[0])
        outputs, length = [], None
    if not steps:
        raise UsageError("there is nothing to check: the code does nothing with its inputs")
    length = len(steps) if length is None else length
    body, after = tuple(steps[:length]), tuple(steps[length:])
    draft = replace(tensors.program, body=body, after=after, outputs=tuple(dict.fromkeys(outputs)))
    program = replace(_completed(draft, raised), has_arbitrary_values=True)
    if code.cotangents is not None and program.outputs:
        program = replace(
            program, cotangents=_given_cotangents(code, program, tensors.scope.tensors)
        )
    return program if code.order == 2 else replace(program, directions={})


def _completed(draft: Program, raised: UsageError | None) -> Program:
    """Runs the steps on the reference, which says what has a gradient."""
    builder, outputs = Builder.at_start_of(draft), draft.outputs
    with auditing(builder.audit) as audit:
        for position, step in enumerate(draft.body + draft.after):
            try:
                (builder.do if position < len(draft.body) else builder.afterwards)(step)
            except Refused as refusal:
                if raised:
                    raise raised from raised.__cause__
                if refusal.rule == "OP-6":
                    raise _lacks(step, refusal.__cause__) from None
                outputs = ()
                break
            except Exception as error:
                raise raised or _lacks(step, error) from None
            if audit.undefined:
                rule = min(audit.undefined)
                raise UsageError(
                    f"{step.source}: this has no meaning; see `gradspec explain {rule}`"
                )
        if raised and audit.waived:
            raise raised
        return builder.finish(outputs)


def _lacks(step: Step, error: BaseException | None) -> UsageError:
    return UsageError(f"{step.source}: the reference lacks this form of {step.op}: {error}")


def _given_cotangents(
    code: UserCode, program: Program, tensors: Mapping[str, Any]
) -> dict[str, Array]:
    given = code.cotangents if isinstance(code.cotangents, tuple | list) else [code.cotangents]
    names = program.outputs if len(given) == len(program.outputs) else tuple(program.cotangents)
    if len(given) != len(names):
        raise UsageError(
            f"`cotangents` has {len(given)} entries for {len(program.outputs)} outputs"
        )
    chosen = {}
    for name, each in zip(names, given, strict=True):
        if name in program.cotangents:
            if getattr(each, "shape", None) != tensors[name].shape or not hasattr(each, "grad"):
                raise UsageError(
                    f"a cotangent must be a tensor of shape {list(tensors[name].shape)}"
                )
            chosen[name] = np.asarray(read(each), program.cotangents[name].dtype)
    return chosen


def _tensors_in(value: Any, torch: Any) -> Iterator[Any]:
    if torch.is_tensor(value):
        yield value
    elif isinstance(value, Mapping):
        yield from _tensors_in(list(value.values()), torch)
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _tensors_in(each, torch)
    elif dataclasses.is_dataclass(value):
        yield from _tensors_in(
            [getattr(value, each.name) for each in dataclasses.fields(value)], torch
        )


def _labels(code: UserCode, torch: Any) -> Iterator[tuple[int, str]]:
    function = code.program
    if isinstance(function, torch.nn.Module):
        for name, each in [*function.named_parameters(), *function.named_buffers()]:
            yield id(each), name
        function = function.forward
    yield from ((id(each), "x") for each in _tensors_in(code.inputs, torch))
    if inspect.isfunction(function) or inspect.ismethod(function):
        yield from zip(map(id, code.inputs), inspect.signature(function).parameters, strict=False)


@contextlib.contextmanager
def _buffers_kept(function: Any, torch: Any) -> Iterator[None]:
    """Writes go to stand-ins, but a module can also assign another tensor to a buffer's name."""
    modules = function.modules() if isinstance(function, torch.nn.Module) else ()
    saved = [(module, dict(module._buffers)) for module in modules]
    try:
        yield
    finally:
        for module, buffers in saved:
            module._buffers.update(buffers)
