"""Custom functions: one node whose derivative the program supplies (FUNC-1 to FUNC-7, FWD-9)."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from . import factories, inplace
from .errors import violation
from .flags import Switch, is_recording, modes, no_grad
from .graph import Edge
from .refusals import Refusal
from .saved import SavingNode
from .tangents import Level
from .tensors import Tensor, is_recorded
from .views import Creation


class FunctionCtx:
    """Carries things from forward to backward. The program may add attributes of its own."""

    def __init__(self, node: FunctionNode, args: tuple[Any, ...]) -> None:
        self._node = node
        self.needs_input_grad = tuple(isinstance(a, Tensor) and a.requires_grad for a in args)

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self._node.to_save = tensors

    def save_for_forward(self, *tensors: Tensor | None) -> None:
        self._node.for_jvp = tensors

    def mark_dirty(self, *tensors: Tensor) -> None:
        self._node.dirty = tensors

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        self._node.constant = tensors

    def set_materialize_grads(self, value: bool) -> None:
        self._node.materializes = value

    @property
    def saved_tensors(self) -> tuple[Tensor | None, ...]:
        if self._node.is_in_jvp:
            return self._node.for_jvp
        unpacked = self._node.unpack()  # FUNC-3
        return tuple(unpacked.get(str(nr)) for nr in range(self._node.saved_count))


class FunctionNode(SavingNode):
    always_runs = True

    def __init__(self, function: type[Function], args: tuple[Any, ...]) -> None:
        # Which arguments are tensors, and so have an edge.
        self.positions = [nr for nr, each in enumerate(args) if isinstance(each, Tensor)]
        self.is_recorded = is_recorded(*(args[nr] for nr in self.positions))
        super().__init__([args[nr].gradient_edge() for nr in self.positions if self.is_recorded])
        self.function, self.ctx = function, FunctionCtx(self, args)
        self.to_save: Sequence[Any] = ()
        self.dirty: Sequence[Tensor] = ()
        self.constant: Sequence[Tensor] = ()
        self.for_jvp: tuple[Tensor | None, ...] = ()
        self.materializes, self.saved_count, self.is_in_jvp = True, 0, False
        self.is_tensor: list[bool] = []

    def __getattr__(self, name: str) -> Any:
        """In PyTorch the node and the context are one object."""
        return getattr(vars(self).get("ctx"), name)

    def adopt(self, outputs: tuple[Any, ...], args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Makes what forward returned the results of this node."""
        if not all(_among(each, outputs) and _among(each, args) for each in self.dirty):
            message = "tensors marked as dirty during the forward method were not returned"
            raise violation("FUNC-4", f"{message}, or are no inputs")
        if self.is_recorded and len(outputs) > 1 and any(each.origin for each in self.dirty):
            raise violation("FUNC-4", "a write to a view cannot return more than one Tensor")
        self.is_tensor = [isinstance(each, Tensor) for each in outputs]
        results = tuple(self._result(each, args) for each in outputs)
        for level in modes.levels:
            self._push(level, results, args)
        for nr, tensor in enumerate(self.to_save if self.is_recorded else ()):
            if isinstance(tensor, Tensor):
                self.save(str(nr), tensor, tensor.gradient_edge())
            elif tensor is not None:
                raise violation("FUNC-3", "save_for_backward can only save variables", TypeError)
        self.saved_count = len(self.to_save)
        self.to_save = self.dirty = self.constant = self.for_jvp = ()
        return results

    def _result(self, output: Any, args: tuple[Any, ...]) -> Any:
        if not isinstance(output, Tensor):
            self.add_result(factories.zeros(()))  # It keeps its place in backward.
            return output
        history: Edge | None = self.add_result(output)
        if not (self.is_recorded and output.dtype.can_require_grad) or _among(
            output, self.constant
        ):
            history = None  # FUNC-5
        if _among(output, self.dirty):  # FUNC-4
            if history:
                inplace.check_recordable(output, "has been used")
                output.grad = None
            inplace.note_write(output, history)
            if self.is_recorded and not history:
                output.detach_()
            return output
        if history is None:
            return output.detach() if output.requires_grad else output
        if _among(output, args) or output.history or output.wants_grad:  # FUNC-7
            with no_grad():
                output = output.view_as(output)
        if output.origin:  # Rebuilding its history from the base would skip the custom backward.
            output.origin.creation, output.origin.version = Creation.CUSTOM, output.counter.writes
        output.rebase(history)
        return output

    def _push(self, level: Level, results: tuple[Any, ...], args: tuple[Any, ...]) -> None:
        """Gives the results the tangents that `jvp` returns (FWD-9)."""
        given = [level.tangent(each) if isinstance(each, Tensor) else None for each in args]
        if all(each is None for each in given):
            return
        if self.function.jvp is None:
            message = "You must implement the jvp function to use forward mode"
            raise violation("FWD-9", message, NotImplementedError)
        for nr in self.positions:
            if given[nr] is None and self.materializes and args[nr].dtype.can_require_grad:
                given[nr] = args[nr].blank()
        self.is_in_jvp = True
        with level.outside():
            returned = _as_tuple(self.function.jvp(self.ctx, *given))
        self.is_in_jvp = False
        if len(returned) != len(results):
            raise violation("FWD-9", f"jvp returned {len(returned)} tangents, not {len(results)}")
        for result, tangent in zip(results, returned, strict=True):
            if tangent is None:
                continue
            if tangent.shape != result.shape:
                raise violation("FWD-9", "jvp returned a tangent of a different size")
            is_view = (result.origin or _among(result, args)) and not _among(result, self.dirty)
            viewed = [nr for nr in self.positions if is_view and args[nr].storage is result.storage]
            if not viewed:
                level.write(result, tangent)
            elif all(getattr(given[nr], "storage", None) is not tangent.storage for nr in viewed):
                raise violation("FWD-9", "forward returns a view, but jvp is not returning a view")
            else:
                level.share(result, args[viewed[0]])

    def apply(self, grads: dict[int, Tensor], wanted: list[int]) -> Sequence[Tensor | None]:
        given = [grads.get(nr) for nr in range(len(self.results))]
        for nr, (shape, dtype, device) in enumerate(self.results):
            if given[nr] is None and self.is_tensor[nr] and self.materializes:  # FUNC-5
                given[nr] = factories.zeros(shape, dtype=dtype, device=device)
        returned = _as_tuple(self.function.backward(self.ctx, *given))
        count = len(self.ctx.needs_input_grad)
        if len(returned) < count or any(each is not None for each in returned[count:]):
            message = f"returned an incorrect number of gradients: {len(returned)}, not {count}"
            raise violation("FUNC-2", f"{self.name()} {message}")
        for nr, grad in enumerate(returned):
            if grad is not None and nr not in self.positions:
                raise violation("FUNC-2", f"argument {nr} has a gradient, but was not a Variable")
            if not isinstance(grad, Tensor | None):
                raise violation("FUNC-2", f"gradient {nr} is neither a tensor nor None", TypeError)
        return [returned[self.positions[edge]] for edge in wanted]


class Function:
    """Subclass it with static methods `forward` and `backward`, and call `apply`."""

    _node_type: ClassVar[type[FunctionNode]]
    forward: ClassVar[Callable[..., Any]]
    backward: ClassVar[Callable[..., Any]]
    jvp: ClassVar[Callable[..., Any] | None] = None
    # Where a subclass has this, its `forward` takes no context.
    setup_context: ClassVar[Callable[..., None] | None] = None

    def __init_subclass__(cls) -> None:
        if "vjp" in vars(cls):  # Another name for it.
            cls.backward = vars(cls)["vjp"]
        cls._node_type = type(f"{cls.__name__}Backward", (FunctionNode,), {})

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        if kwargs or cls.setup_context:
            context = () if cls.setup_context else (None,)
            bound = inspect.signature(cls.forward).bind(*context, *args, **kwargs)
            bound.apply_defaults()
            args = bound.args[len(context) :]
        node = cls._node_type(cls, args)
        with Switch(grad=False, levels=()):  # FUNC-1
            if cls.setup_context is None:
                outputs = cls.forward(node.ctx, *args)
            else:
                outputs = cls.forward(*args)
                cls.setup_context(node.ctx, args, outputs)
        results = node.adopt(_as_tuple(outputs), args)
        return results if isinstance(outputs, tuple) else results[0]


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Runs `backward` unrecorded, and refuses every path that would lead through it (FUNC-6)."""

    @functools.wraps(backward)
    def guarded(ctx: FunctionCtx, *grads: Tensor | None) -> Any:
        with no_grad():
            returned = _as_tuple(backward(ctx, *grads))
        if not is_recording():
            return returned
        edges = [*ctx._node.edges, *(each.gradient_edge() for each in grads if each is not None)]
        message = "cannot differentiate twice a function marked with @once_differentiable"
        refusal = Refusal(edges, "FUNC-6", message)
        return tuple(None if each is None else refusal.adopt(each) for each in returned)

    return guarded


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return values if isinstance(values, tuple) else (values,)


def _among(tensor: Any, others: Sequence[Any]) -> bool:
    return any(tensor is each for each in others)
