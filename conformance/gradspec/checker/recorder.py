"""Records the calls that a user's code makes on its inputs, through `TorchFunctionMode`."""

from __future__ import annotations

import inspect
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from gradspec.checker.hidden import UNSEEN_WRITE, Lookout
from gradspec.checker.limits import Budget
from gradspec.checker.stand_ins import StandIns, storage_of
from gradspec.checker.translation import Translator, name_of_function
from gradspec.model.errors import UsageError
from gradspec.model.program import Constant, Step, leaves_of, with_leaves

MOST_STEPS = 2_000
# They use only the shape, dtype or device of their tensor.
_FACTORIES = frozenset(
    {f"{kind}_like" for kind in ("zeros", "ones", "full", "empty", "rand", "randn", "randint")}
    | {f"new_{kind}" for kind in ("zeros", "ones", "full", "empty", "tensor")}
)
# They give no tensor, but change what backward does.
_HIDDEN_EFFECTS = ("backward", "register_hook", "register_post_accumulate_grad_hook", "__set__")


class Refusal(BaseException):
    """Not an `Exception`, so that no handler in the user's code takes it for its own."""


class _Node:
    """What the code gets for a `grad_fn`. Hooks on the real one would not be recorded."""

    def __init__(self, node: Any, recorder: Recorder) -> None:
        self.name, self._refuse = node.name, recorder.refuse

    def __getattr__(self, name: str) -> Any:
        self._refuse(f"the use of grad_fn.{name}, as by a backward hook, cannot be recorded")


class Recorder:
    def __init__(self, torch: Any, device: str, *, is_for_transform: bool = False) -> None:
        self._is_for_transform = is_for_transform
        self.torch, self.tensors = torch, StandIns(torch, device)
        self.translator = Translator(torch, self.tensors.name_of)
        self.steps = self.tensors.body
        # The last step that raised, with its error.
        self.failed: tuple[Step, Exception] | None = None
        # Results that no input reaches, by storage and `id`. Holding them keeps the keys apart.
        self._constants: dict[int, dict[int, Any]] = {}
        # It is kept here, since compiled code on the way up may swallow the exception.
        self.refusal: str | None = None
        self.lookout = Lookout(torch, device)
        self._budget = Budget()

    def mode(self) -> Any:
        def handle(_: Any, function: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
            try:
                return self._handle(function, args, kwargs or {})
            except UsageError as error:
                self.refuse(str(error))

        base = self.torch.overrides.TorchFunctionMode
        mode: Any = type("Recording", (base,), {"__torch_function__": handle})
        return mode() if hasattr(base, "__enter__") else mode.push()  # As PyTorch 1.12 has it.

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or f"{self.source_line()}: {reason}"
        raise Refusal from None

    def source_line(self, frames: Iterator[tuple[types.FrameType, int]] | None = None) -> str:
        """The innermost line outside PyTorch and gradspec, or else the module that is running."""
        own, torch = str(Path(__file__).parents[1]), str(Path(self.torch.__file__).parent)
        stack = traceback.StackSummary.extract(frames or traceback.walk_stack(None))
        lines = []
        for frame in stack:
            if frame.name == "record" and frame.filename.startswith(own):
                break
            if not frame.filename.startswith((own, "<step>")):
                lines.append(frame)
        outside = [each for each in lines if not Path(each.filename).is_relative_to(torch)]
        found = outside or [each for each in lines if each.name == "forward"] or lines
        return f"{found[0].filename}:{found[0].lineno} `{found[0].line}`" if found else "the call"

    def admit(self, tensor: Any, *, is_argument: bool = False) -> str:
        """The name of a tensor that the recording takes up. One that is new becomes an input."""
        lookout = self.lookout
        lookout.require_plain(tensor)
        if is_argument:
            lookout.accept_input(tensor)
        if self.tensors.has_name(tensor):
            lookout.require_accounted_for(tensor)
            return self.tensors.name_of(tensor)
        lookout.require_older(tensor)
        lookout.require_no_hooks(tensor, self.tensors.labels.get(id(tensor), "an input"))
        is_whole_constant = list(self._constants.get(storage_of(tensor), ())) == [id(tensor)]
        if self._is_for_transform and is_whole_constant and not self._is_reached(tensor):
            self.tensors.remake_if_uniform(tensor)
        name = self.tensors.name_of(tensor)
        lookout.accept([tensor, self.tensors.stand_in(tensor)])
        lookout.accept_input(self.tensors.scope.tensors[self.tensors.program.inputs[-1]])
        return name

    def _handle(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self.lookout.require_uncompiled()
        name, given = name_of_function(function), self._operands_in([*args, *kwargs.values()])
        for tensor in given:
            self.lookout.require_plain(tensor)
        if name in _FACTORIES or not any(map(self._is_reached, given)):
            result = function(*args, **kwargs)
            for each in self._dense_in([result]):
                self._constants.setdefault(storage_of(each), {})[id(each)] = each
            return result
        if name == "_backward_hooks" and args[1:] == (None,):  # A write resets them, from C++.
            raise UsageError(UNSEEN_WRITE)
        if function.__name__ in _HIDDEN_EFFECTS or name == "requires_grad_":
            raise UsageError(f"the use of {name} cannot be recorded")
        for tensor in given:
            self.admit(tensor)
        step = self.translator.step(function, args, kwargs)
        if step is None and (body := _python_body(function)):
            with self.mode():
                return body(*args, **kwargs)
        if step:
            self.lookout.require_ordinary_context()
            self.tensors.require_writable(step.targets)
        args = self._mapped(args, self.tensors.stand_in)
        kwargs = {key: self._mapped(each, self.tensors.stand_in) for key, each in kwargs.items()}
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            self.failed = (self._placed(step), error) if step else None
            raise
        if name == "grad_fn" and result is not None:
            return _Node(result, self)
        if isinstance(result, np.ndarray):
            result.flags.writeable = False  # A write through it would not be recorded.
        results = self._operands_in([result])
        if results and step is None:
            step = self.translator.cast(function, args[0], results[0])
        if step is None and results and name != "_base":  # That names a tensor, and makes none.
            raise UsageError(f"the reference lacks the operator {name}")
        if step and (results or step.targets):
            self._add(step, result, results)
            self.lookout.accept(results + self._operands_in([*args, *kwargs.values()]))
        return self.tensors.original(result)

    def _is_reached(self, tensor: Any) -> bool:
        is_constant = storage_of(tensor) in self._constants and not tensor.requires_grad
        return self.tensors.knows(tensor) or not is_constant

    def _placed(self, step: Step) -> Step:
        no_grad = self.torch.is_inference_mode_enabled() or not self.torch.is_grad_enabled()
        return replace(step, no_grad=no_grad, source=self.source_line())

    def _add(self, step: Step, result: Any, results: list[Any]) -> None:
        if len(self.steps) >= MOST_STEPS:
            raise UsageError(f"the code takes more than {MOST_STEPS:,} steps, which is the limit")
        if self._follows_default_dtype(step, results):
            raise UsageError(
                f"the result's dtype is the default, {results[0].dtype}, which cannot be recorded; "
                "cast an operand to it"
            )
        if not step.targets:
            operands = {storage_of(self.tensors.scope.tensors[name]) for name in step.operands}
            are_fresh = all(storage_of(each) not in operands for each in results)
            names = tuple(self.tensors.fresh_name(step.op.partition(".")[0]) for _ in results)
            for name, each in zip(names, results, strict=True):
                self.tensors.count(each.numel())
                self.tensors.note_result(name, each)
            step = replace(
                step,
                result=names[0] if result is results[0] else names,
                strides=tuple(each.stride() for each in results if are_fresh),
            )
        shapes = {name: tuple(self.tensors.scope.tensors[name].shape) for name in step.operands}
        self._budget.spend(step, shapes, [tuple(each.shape) for each in results])
        self.steps.append(self._placed(step))

    def _follows_default_dtype(self, step: Step, results: list[Any]) -> bool:
        """As `mask * 0.5` does. The reference's default is float32."""
        default = self.torch.get_default_dtype()
        if default is self.torch.float32 or not results or results[0].dtype is not default:
            return False
        arguments = leaves_of([*step.args, *step.kwargs.values()])
        operands = [self.tensors.scope.tensors[name] for name in step.operands]
        is_named = any(isinstance(each, Constant) for each in arguments)
        return not (is_named or any(each.is_floating_point() for each in operands))

    def _operands_in(self, arguments: list[Any]) -> list[Any]:
        return [each for each in leaves_of(arguments) if self.torch.is_tensor(each)]

    def _dense_in(self, arguments: list[Any]) -> list[Any]:
        return [each for each in self._operands_in(arguments) if each.layout == self.torch.strided]

    def _mapped(self, argument: Any, change: Callable[[Any], Any]) -> Any:
        if isinstance(argument, tuple) and not isinstance(argument, self.torch.Size):
            argument = tuple(argument)
        return with_leaves(
            argument, lambda each: change(each) if self.torch.is_tensor(each) else each
        )


def _python_body(function: Any) -> Callable[..., Any] | None:
    """A copy of a function of PyTorch's that runs its own steps, not handing over to the mode."""
    if not inspect.isfunction(function) or function.__name__.startswith("__"):
        return None
    checks = [name for name in function.__code__.co_names if name.startswith("has_torch_function")]
    if not checks or function.__name__ == "grad":
        return None
    scope = function.__globals__ | dict.fromkeys(checks, lambda *tensors: False)
    copy = types.FunctionType(
        function.__code__, scope, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
