"""Records the calls that a user's code makes on its inputs, through `TorchFunctionMode`."""

from __future__ import annotations

import contextlib
import inspect
import traceback
import types
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from gradspec.blackbox.tensors import storage_of
from gradspec.checker.checkpoints import Checkpoint, random_state
from gradspec.checker.cutting import Cutter
from gradspec.checker.hidden import UNSEEN_WRITE, Lookout
from gradspec.checker.limits import Budget
from gradspec.checker.stand_ins import StandIns
from gradspec.checker.translation import Translator, is_pytorchs, name_of_function
from gradspec.model.errors import UsageError
from gradspec.model.program import Constant, Step, leaves_of, with_leaves

MOST_STEPS = 2_000
# They use only the shape, dtype or device of their tensor.
_FACTORIES = frozenset(
    {f"{kind}_like" for kind in ("zeros", "ones", "full", "empty", "rand", "randn", "randint")}
    | {f"new_{kind}" for kind in ("zeros", "ones", "full", "empty", "tensor")}
)
# They change what backward does, or run it.
_HIDDEN_EFFECTS = ("backward", "grad", "__set__")
_HOOKS = ("register_hook", "register_prehook", "register_post_accumulate_grad_hook")
_TO_NUMPY = ("numpy", "__array__")


class Refusal(BaseException):
    """Not an `Exception`, so that no handler in the user's code takes it for its own."""


class _Node:
    """What the code gets for a `grad_fn`, whose other uses would not be recorded."""

    def __init__(self, node: Any, recorder: Recorder) -> None:
        self.name, self._node, self._recorder = node.name, node, recorder

    def __getattr__(self, name: str) -> Any:
        if name not in _HOOKS:
            self._recorder.refuse(f"the use of grad_fn.{name} cannot be recorded")
        self._recorder.note_hook(self._recorder.source_line())
        return getattr(self._node, name)


class Recorder:
    """`lacked` has the operators and source lines of the calls that the reference cannot run."""

    def __init__(
        self, torch: Any, device: str, lacked: Container[tuple[str, str]], *, is_for_transform: bool
    ) -> None:
        self._lacked, self._is_for_transform = lacked, is_for_transform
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
        self.cutter = Cutter(self)
        self.checkpoints: list[Checkpoint] = []
        self.unjudged: list[str] = []
        self.warnings: list[str] = []
        # While it is set, calls run as they are.
        self.is_paused = False

    def mode(self) -> Any:
        def handle(_: Any, function: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
            if self.is_paused:
                return function(*args, **kwargs or {})
            with self.paused():
                return self.handle(function, args, kwargs or {})

        base = self.torch.overrides.TorchFunctionMode
        mode: Any = type("Recording", (base,), {"__torch_function__": handle})
        return mode() if hasattr(base, "__enter__") else mode.push()  # As PyTorch 1.12 has it.

    @contextlib.contextmanager
    def paused(self, is_paused: bool = True) -> Iterator[None]:
        before, self.is_paused = self.is_paused, is_paused
        try:
            yield
        except UsageError as error:
            self.refuse(str(error))
        finally:
            self.is_paused = before

    def custom_function(self, cls: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        with self.paused():
            self.lookout.require_uncompiled()
            given = self._operands_in([*args, *kwargs.values()])
            if not any(map(self._is_reached, given)):
                return self._constant(cls.apply(*args, **kwargs))
            for tensor in given:
                self.admit(tensor)
            args, kwargs = self._with_stand_ins(args, kwargs)
            return self.cutter.run(cls.apply, args, kwargs, cls.__name__, is_users=True)

    @contextlib.contextmanager
    def checkpoint(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], *, preserves: bool
    ) -> Iterator[None]:
        with self.paused():
            state, start = random_state(args) if preserves else None, len(self.steps)
            checkpoint = Checkpoint(function, args, kwargs, self.source_line(), state)
        yield
        with self.paused():
            made = (
                self.tensors.scope.tensors[n]
                for e in self.steps[start:]
                for n in e.results + e.targets
            )
            given = map(self.stand_in_if_any, self._operands_in([*args, *kwargs.values()]))
            checkpoint.results = [e.detach().clone() for e in (*given, *made) if e.requires_grad]
        if self.torch.is_grad_enabled():
            self.checkpoints.append(checkpoint)

    def stand_in_if_any(self, tensor: Any) -> Any:
        return self.tensors.stand_in(tensor) if self.tensors.has_name(tensor) else tensor

    def note_hook(self, owner: str) -> None:
        self.unjudged.append(f"the backward hook of {owner}; gradients are judged without it")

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
        found = outside or [each for each in lines if each.name == "forward"]
        found = found or [each for each in lines if each.name != "apply"]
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
        label = self.tensors.labels.get(id(tensor), "an input")
        lookout.require_own_dtype(tensor, label)
        if lookout.has_hook(tensor):
            self.note_hook(label)
        is_whole_constant = list(self._constants.get(storage_of(tensor), ())) == [id(tensor)]
        if self._is_for_transform and is_whole_constant and not self._is_reached(tensor):
            self.tensors.remake_if_uniform(tensor)
        name = self.tensors.name_of(tensor)
        lookout.accept([tensor, self.tensors.stand_in(tensor)])
        lookout.accept_input(self.tensors.scope.tensors[self.tensors.program.inputs[-1]])
        return name

    def handle(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Any:
        self.lookout.require_uncompiled()
        name, given = name_of_function(function), self._operands_in([*args, *kwargs.values()])
        for tensor in given:
            self.lookout.require_plain(tensor)
        if name in _FACTORIES or not any(map(self._is_reached, given)):
            return self._constant(function(*args, **kwargs))
        if name == "_backward_hooks" and args[1:] == (None,):  # A write resets them, from C++.
            raise UsageError(UNSEEN_WRITE)
        if (
            name == "requires_grad_"
            and args[0].requires_grad
            and all([*args[1:], *kwargs.values()])
        ):
            return args[0]
        if function.__name__ in _HIDDEN_EFFECTS or name == "requires_grad_":
            raise UsageError(f"the use of {name} cannot be recorded")
        for tensor in given:
            self.admit(tensor)
        step = self.translator.step(function, args, kwargs)
        if step and self._lacked and (step.op, self.source_line()) in self._lacked:
            step = None
        if step is None and (body := _python_body(function)):
            with self.mode(), self.paused(False):
                return body(*args, **kwargs)
        if step:
            self.lookout.require_ordinary_context()
            self.tensors.require_writable(step.targets)
        args, kwargs = self._with_stand_ins(args, kwargs)
        if step is None and not self.translator.is_cast(function):
            return self.tensors.original(self._without_a_step(function, args, kwargs))
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            self.failed = (self._placed(step), error) if step else None
            raise
        results = self._operands_in([result])
        if results and step is None:
            step = self.translator.cast(args[0], results[0])
        if step and (results or step.targets):
            self._add(step, result, results)
            self.lookout.accept(results + self._operands_in([*args, *kwargs.values()]))
        return self.tensors.original(result)

    def _without_a_step(
        self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> Any:
        name = name_of_function(function)
        if name in _HOOKS:
            self.note_hook(self.source_line())
            with self.torch.enable_grad():  # The code gets a handle, and no tensor the hook.
                return self.torch.ones(1, requires_grad=True).register_hook(args[1])
        if name in _TO_NUMPY and self._has_history(args[0]):
            what = "a value that depends on a tracked input leaves through NumPy"
            self.warnings.append(f"{self.source_line()}: {what}, and no gradient comes back")
        if name in ("grad_fn", "_base"):  # They name what is there, and make nothing.
            found = function(*args)
            return _Node(found, self) if name == "grad_fn" and found is not None else found
        result = self.cutter.run(function, args, kwargs, name, is_users=not is_pytorchs(function))
        if isinstance(result, np.ndarray):
            result.flags.writeable = False  # A write through it would not be recorded.
        return result

    def _has_history(self, tensor: Any) -> bool:
        """Whether it would require grad, but for `detach` and `no_grad`."""
        reached = set(self.tensors.program.tracked)
        for step in self.steps:
            if reached.intersection(step.operands):
                reached.update(step.results + step.targets)
        return bool(tensor.is_floating_point()) and self.tensors.name_of(tensor) in reached

    def _constant(self, result: Any) -> Any:
        for each in self._dense_in([result]):
            self._constants.setdefault(storage_of(each), {})[id(each)] = each
        return result

    def _with_stand_ins(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        stand_in = self.tensors.stand_in
        return self._mapped(args, stand_in), {
            k: self._mapped(e, stand_in) for k, e in kwargs.items()
        }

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
