"""A Function made mechanically into the pair of custom operators that opcheck needs.

Both are opaque, as real kernels are. The forward operator returns saved intermediates as further
outputs and declares the writes that the example does. The backward operator declares none. Their
fake kernels repeat what a real call returned, so they are right by construction.
"""

import itertools
from types import SimpleNamespace
from typing import Any

import torch

from buggy_functions.example import Example, Tensor

_TYPES = {torch.Tensor: "Tensor", float: "float", int: "int", bool: "bool"}
_SERIALS = itertools.count()


class _Context(SimpleNamespace):
    """Stands in for `ctx`, which only `apply` can make."""

    saved_tensors: tuple[Tensor, ...] = ()

    def save_for_backward(self, *tensors: Tensor) -> None:
        self.saved_tensors = tensors

    def _ignore(self, *arguments: Any) -> None:
        pass

    mark_dirty = mark_non_differentiable = set_materialize_grads = _ignore


def _copies(values: Any) -> list[Any]:
    return [x.detach().clone() if isinstance(x, torch.Tensor) else x for x in values]


def _position(tensor: Tensor, among: list[Any]) -> int | None:
    return next((i for i, other in enumerate(among) if other is tensor), None)


class Operators:
    @staticmethod
    def can_wrap(example: Example) -> bool:
        return all(type(x) in _TYPES for x in example.inputs)

    def __init__(self, example: Example) -> None:
        self.example = example
        self.needs = tuple(getattr(x, "requires_grad", False) for x in example.inputs)
        inputs = _copies(example.inputs)
        results = self._forward(*inputs)
        self.saved = _copies(self.context.saved_tensors)
        self.grads = [
            torch.randn_like(x) if x.is_floating_point() else torch.zeros_like(x)
            for x in ([*inputs, *results][i] for i in self.outputs_at)
        ]
        gradients = self._backward(_copies(self.saved), _copies(self.grads))

        parameters = ", ".join(
            f"Tensor(a{i}!) x{i}" if i in example.mutates else f"{_TYPES[type(x)]} x{i}"
            for i, x in enumerate(example.inputs)
        )
        written = [f"x{i}" for i in example.mutates]
        self.forward = self._define(self._forward, parameters, written, results)
        self.backward = self._define(self._backward, "Tensor[] x0, Tensor[] x1", [], gradients)
        # PyTorch takes no autograd formula for an operator that writes its inputs.
        if not written:
            self.forward.register_autograd(self._differentiate, setup_context=self._setup)

    def samples(self) -> list[tuple[Any, tuple[Any, ...]]]:
        """Each operator with the arguments to check it on."""
        inputs = _copies(self.example.inputs)
        for x, needed in zip(inputs, self.needs, strict=True):
            if needed and not self.example.mutates:
                x.requires_grad_()
        return [(self.forward, tuple(inputs)), (self.backward, (self.saved, self.grads))]

    @staticmethod
    def _define(kernel: Any, parameters: str, written: list[str], results: list[Tensor]) -> Any:
        # An operator that writes its inputs cannot be functionalised if it returns a list.
        returns = f"({', '.join(['Tensor'] * len(results))})" if written else "Tensor[]"

        def packed(tensors: list[Tensor]) -> Any:
            if not written:
                return tensors
            return tensors[0] if len(tensors) == 1 else tuple(tensors) or None

        def call(*arguments: Any) -> Any:
            with torch.no_grad():
                return packed(kernel(*arguments))

        def fake(*arguments: Any) -> Any:
            return packed(
                [torch.empty_strided(x.shape, x.stride(), dtype=x.dtype) for x in results]
            )

        operator = torch.library.custom_op(
            f"buggy_functions::kernel{next(_SERIALS)}",
            call,
            mutates_args=written,
            schema=f"({parameters}) -> {returns}",
        )
        operator.register_fake(fake)
        return operator

    def _forward(self, *inputs: Any) -> list[Tensor]:
        function, context = self.example.function, _Context(needs_input_grad=self.needs)
        if function.setup_context is torch.autograd.Function.setup_context:
            output = function.forward(context, *inputs)
        else:
            output = function.forward(*inputs)
            function.setup_context(context, inputs, output)
        outputs = output if isinstance(output, tuple) else (output,)
        known = list(inputs)

        def place(tensor: Tensor, copy: bool) -> int:
            position = _position(tensor, known)
            if position is None:
                position = len(known)
                known.append(tensor.clone() if copy else tensor)
            return position

        self.outputs_at = [place(x, copy=False) for x in outputs]
        # A Function may save a view of an input, but an operator may not return one.
        self.saved_at = [place(x, copy=True) for x in context.saved_tensors]
        # opcheck runs each backward straight after its forward, so the latest context is its own.
        self.context = context
        return known[len(inputs) :]

    def _backward(self, saved: list[Tensor], grads: list[Tensor]) -> list[Tensor]:
        self.context.saved_tensors = tuple(saved)
        result = self.example.function.backward(self.context, *grads)
        gradients = result if isinstance(result, tuple) else (result,)
        # Unlike an operator, a Function may return its argument, and leave the cast to the engine.
        return [
            gradient.to(x.dtype, copy=True)
            for gradient, x, needed in zip(gradients, self.example.inputs, self.needs, strict=True)
            if needed
        ]

    def _setup(self, ctx: Any, inputs: Any, output: list[Tensor]) -> None:
        known = [*inputs, *output]
        ctx.save_for_backward(*(known[i] for i in self.saved_at))
        ctx.mark_non_differentiable(
            *(x for i, x in enumerate(output, len(inputs)) if i not in self.outputs_at)
        )

    def _differentiate(self, ctx: Any, grads: list[Tensor]) -> tuple[Tensor, ...]:
        incoming = [grads[i - len(self.needs)] for i in self.outputs_at]
        gradients = iter(self.backward(list(ctx.saved_tensors), incoming))
        return tuple(next(gradients) if needed else None for needed in self.needs)
