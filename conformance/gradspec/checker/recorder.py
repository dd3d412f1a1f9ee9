"""Records the calls that a user's code makes on its inputs, through `TorchFunctionMode`."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Iterator, Mapping
from dataclasses import replace
from typing import Any, NoReturn

from gradspec.backends.pytorch.transforms import source_of
from gradspec.blackbox.tensors import is_floating, storage_of
from gradspec.checker.asides import HOOKS, Asides
from gradspec.checker.checkpoints import Checkpoint
from gradspec.checker.cutting import Cutter
from gradspec.checker.hidden import UNSEEN_WRITE, Lookout
from gradspec.checker.limits import Budget
from gradspec.checker.sources import running_parameters, source_line
from gradspec.checker.stand_ins import StandIns
from gradspec.checker.translation import Translator, name_of_function, python_body
from gradspec.model.errors import UsageError
from gradspec.model.program import Constant, Step, leaves_of, with_leaves
from refgrad.registry import OPERATORS

MOST_STEPS = 2_000
# They use only the shape, dtype or device of their tensor.
_FACTORIES = frozenset(
    {f"{kind}_like" for kind in ("zeros", "ones", "full", "empty", "rand", "randn", "randint")}
    | {f"new_{kind}" for kind in ("zeros", "ones", "full", "empty", "tensor")}
)
# They change what backward does, or run it.
_HIDDEN_EFFECTS = ("backward", "grad", "__set__")
_WITH_SEVERAL_KERNELS = ("activation", "blas", "conv", "norm", "pool", "recurrent", "resample")


class Refusal(BaseException):
    """Not an `Exception`, so that no handler in the user's code takes it for its own."""


class Recorder:
    """`lacked` has the operators and source lines of the calls that the reference cannot run."""

    def __init__(
        self, torch: Any, device: str, lacked: Container[tuple[str, str]], backend: str
    ) -> None:
        self._lacked, self._is_for_transform = lacked, bool(source_of(backend))
        self.torch, self.tensors = torch, StandIns(torch, device, backend)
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
        self.cutter, self.asides = Cutter(self), Asides(self)
        self.checkpoints: list[Checkpoint] = []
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

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or f"{source_line()}: {reason}"
        raise Refusal from None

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
        if isinstance(tensor, self.torch.nn.Parameter) and id(tensor) not in self.tensors.labels:
            self.tensors.labels = running_parameters() | self.tensors.labels
        label = self.tensors.labels.get(id(tensor), "an input")
        lookout.require_own_dtype(tensor, label)
        if lookout.has_hook(tensor):
            self.asides.note_hook(label)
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
        if name == "requires_grad_" or (name == "requires_grad" and args[1:]):
            return self.asides.set_flag(args[0], all([*args[1:], *kwargs.values()]))
        if function.__name__ in _HIDDEN_EFFECTS:
            raise UsageError(f"the use of {name} cannot be recorded")
        for tensor in given:
            self.admit(tensor)
        step = self.translator.step(function, args, kwargs)
        if step and not self._can_replay(step):
            step = None
        if step is None and name not in HOOKS and (body := python_body(function)):
            with self.mode(), self.paused(False):
                return body(*args, **kwargs)
        if step:
            self.lookout.require_ordinary_context()
            self.tensors.require_writable(step.targets)
        args, kwargs = self._with_stand_ins(args, kwargs)
        if step is None and not self.translator.is_cast(function):
            return self.tensors.original(self.asides.run(function, args, kwargs))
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
            if step.targets and self.tensors.wrapping:
                self.lookout.accept_write()
        return self.tensors.original(result)

    def _can_replay(self, step: Step) -> bool:
        """A replay would not use the kernel that the code has switched to."""
        declared = OPERATORS.get(step.op)
        if declared and declared.family in _WITH_SEVERAL_KERNELS and self.lookout.switches():
            return False
        return not (self._lacked and (step.op, source_line()) in self._lacked)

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
        return replace(step, no_grad=no_grad, source=source_line())

    def _add(self, step: Step, result: Any, results: list[Any]) -> None:
        if len(self.steps) >= MOST_STEPS:
            raise UsageError(f"the code takes more than {MOST_STEPS:,} steps, which is the limit")
        for each in results:
            self.lookout.require_plain(each)
        if self._follows_default_dtype(step, results):
            raise UsageError(
                f"the result's dtype is the default, {results[0].dtype}, which cannot be recorded; "
                "cast an operand to it"
            )
        are_fresh = False
        if not step.targets:
            memories, tensors = self.tensors.memories_of, self.tensors.scope.tensors
            operands = {each for name in step.operands for each in memories(tensors[name])}
            are_fresh = all(operands.isdisjoint(memories(each)) for each in results)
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
        for each in results:
            if are_fresh and each.is_conj():
                self.lookout.accept([self.tensors.spell_out_bit(each)])

    def _follows_default_dtype(self, step: Step, results: list[Any]) -> bool:
        """As `mask * 0.5` does. The reference's default is float32."""
        default = self.torch.get_default_dtype()
        defaults = (default, self.torch.complex128)
        if default is self.torch.float32 or not results or results[0].dtype not in defaults:
            return False
        arguments = leaves_of([*step.args, *step.kwargs.values()])
        operands = [self.tensors.scope.tensors[name] for name in step.operands]
        is_named = any(isinstance(each, Constant) for each in arguments)
        return not (is_named or any(map(is_floating, operands)))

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
