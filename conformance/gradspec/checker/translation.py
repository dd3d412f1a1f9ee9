"""Turns a call that PyTorch reports into a step."""

from __future__ import annotations

import cmath
import inspect
import operator
import re
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import refgrad
from gradspec.cases.operators.description import Call
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.model.errors import UsageError
from gradspec.model.program import GETITEM, SETITEM, SYMBOLS, Constant, Form, Ref, Step, leaves_of
from refgrad.registry import FUNCTIONAL, FUNCTIONS, OPERATORS

_ALIASES = {
    "log_sigmoid": "logsigmoid", "_threshold": "threshold", "concat": "cat", "clip": "clamp",
    "multiply": "mul", "divide": "div", "true_divide": "div", "subtract": "sub", "negative": "neg",
    "absolute": "abs", "swapaxes": "transpose", "swapdims": "transpose", "moveaxis": "movedim",
    "__iand__": "bitwise_and_", "__ior__": "bitwise_or_", "__and__": "bitwise_and",
    "__or__": "bitwise_or", "__xor__": "bitwise_xor", "__invert__": "bitwise_not",
    "det": "linalg.det", "slogdet": "linalg.slogdet", "matrix_power": "linalg.matrix_power",
    "trapz": "trapezoid", "__floordiv__": "floor_divide",
}  # fmt: skip
_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}
# They draw numbers, apart from `ctc_loss`, whose gradient in PyTorch is right only in its context.
_BLACK_BOXES = (
    "dropout2d", "dropout3d", "alpha_dropout", "feature_alpha_dropout", "fractional_max_pool2d",
    "fractional_max_pool3d", "ctc_loss",
)  # fmt: skip
_CASTS = (
    "to", "type", "type_as", "float", "double", "half", "bfloat16", "long", "int", "bool", "cfloat",
    "cdouble", "chalf",
)  # fmt: skip
# PyTorch's wrappers pass them on as `None`, which is to leave them out.
_OPTIONAL = ("out", "align_to_window")
# Under these names `torch` takes the same arguments as `torch.nn.functional`.
_SPELT_ALIKE = ("relu", "hardshrink", "prelu", "softmax", "log_softmax")


class _Unspellable(Exception):
    """An argument that a program cannot hold, such as a generator."""


class Translator:
    def __init__(self, torch: Any, name_of: Callable[[Any], str]) -> None:
        self.torch, self.name_of = torch, name_of

    def step(self, function: Any, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Step | None:
        """`None` if the reference has no such operator, or it has several right answers."""
        if not is_pytorchs(function):
            return None
        name = name_of_function(function)
        name = re.sub("^(linalg|special|fft)_", r"\1.", _ALIASES.get(name, name))
        is_method = getattr(self.torch.Tensor, function.__name__, None) is function
        if spelt := self._special(name, args):
            op, form, args = spelt
        elif found := self._ordinary(name, function, is_method=is_method):
            op, form = found
        else:
            return None
        try:
            options = {
                _KEYWORDS.get(key, key): self._argument(value)
                for key, value in kwargs.items()
                if not (
                    key.startswith("_") or key == "device" or (key in _OPTIONAL and value is None)
                )
            }
            step = Step(op, form, self._argument(args), options)
        except _Unspellable:
            return None
        return step if _is_repeatable(step) else None

    def is_cast(self, function: Any) -> bool:
        return name_of_function(function) in (*_CASTS, "cpu", "cuda") and is_pytorchs(function)

    def cast(self, source: Any, result: Any) -> Step:
        """A conversion is simpler to tell from its result than from its arguments."""
        if result.device != source.device:
            raise UsageError("it moves a tensor to another device, which cannot be checked")
        options = {"copy": True} if result is not source and result.dtype == source.dtype else {}
        return Step("to", Form.METHOD, self._argument((source, result.dtype)), options)

    def _special(self, name: str, args: tuple[Any, ...]) -> tuple[str, Form, Any] | None:
        bare = name.strip("_").replace("truediv", "div").replace("mod", "remainder")
        if name in ("__getitem__", "__setitem__"):
            index = list(leaves_of([args[1]]))
            parts = args[1] if isinstance(args[1], tuple) else (args[1],)
            is_advanced = any(map(self.torch.is_tensor, index)) or list in map(type, parts)
            op, form = (GETITEM, Form.METHOD) if bare == "getitem" else (SETITEM, Form.INPLACE)
            return op.replace("basic", "advanced") if is_advanced else op, form, args
        if name.startswith("__") and bare in SYMBOLS:
            return bare, Form.OPERATOR, args
        if name.startswith("__r") and bare[1:] in SYMBOLS:
            return bare[1:], Form.OPERATOR, args[::-1]
        if name.startswith("__i") and bare[1:] in SYMBOLS:
            return bare[1:], Form.INPLACE, args
        rank = args[0].ndim if name in ("T", "mT") else 0
        spellings = {
            "clamp_min": ("clamp", Form.METHOD, args),
            "clamp_max": ("clamp", Form.METHOD, (*args[:1], None, *args[1:])),
            "T": ("permute", Form.METHOD, (*args, tuple(reversed(range(rank))))),
            **dict.fromkeys(["H", "mH"], ("adjoint", Form.METHOD, args)),
            "mT": ("transpose", Form.METHOD, (*args, -2, -1)),
        }
        return spellings.get(name)

    def _ordinary(self, name: str, function: Any, *, is_method: bool) -> tuple[str, Form] | None:
        is_write = name.endswith("_") and not name.startswith("_")
        op = name if name in OPERATORS else name.removesuffix("_")
        op = "unfold.im2col" if op == "unfold" and not is_method else op
        declared = OPERATORS.get(op)
        if name in _CASTS or not (declared or op in FUNCTIONS):
            return None
        if declared and declared.module == FUNCTIONAL:
            own = getattr(self.torch.nn.functional, function.__name__, function)
            is_same = own is function or inspect.isfunction(function) or op in _SPELT_ALIKE
            return (op, Form.INPLACE if is_write else Form.FUNCTION) if is_same else None
        if is_write or is_method:
            form = Form.INPLACE if is_write else Form.METHOD
            return (op, form) if hasattr(refgrad.Tensor, name.removeprefix("linalg.")) else None
        return op, Form.FUNCTION

    def _argument(self, value: Any) -> Any:
        torch = self.torch
        if torch.is_tensor(value):
            return Ref(self.name_of(value))
        if isinstance(value, list | tuple):
            items = [self._argument(each) for each in value]
            return items if isinstance(value, list) else tuple(items)
        if isinstance(value, slice):
            bounds = (value.start, value.stop, value.step)
            return slice(*(each if each is None else operator.index(each) for each in bounds))
        if isinstance(value, torch.dtype | torch.memory_format):
            return Constant(str(value).removeprefix("torch."))
        if isinstance(value, np.generic):
            return value.item()
        if value is None or value is Ellipsis or type(value) in (bool, int, float, str):
            return value
        if type(value) is complex and cmath.isfinite(value):
            return value
        raise _Unspellable


def name_of_function(function: Any) -> str:
    """That of the attribute, where one is read or set."""
    is_attribute = function.__name__ in ("__get__", "__set__")
    return str(getattr(function.__self__, "__name__", "") if is_attribute else function.__name__)


def is_pytorchs(function: Any) -> bool:
    """A custom operator, or a user's own function, can have the name of one of PyTorch's."""
    module = getattr(function, "__module__", None) or "torch"
    is_custom = module.startswith("torch._ops.") and module != "torch._ops.aten"
    return module.partition(".")[0] == "torch" and not is_custom


def _is_repeatable(step: Step) -> bool:
    declared = OPERATORS.get(step.op)
    if not (declared and declared.definition):
        return True
    given = Call(step.args, dict(step.kwargs)).by_name(declared)
    draws = {
        "dropout": given.get("training") and given.get("p"),
        "rrelu": given.get("training"),
        **dict.fromkeys(["lstm", "gru"], given.get("train") and given.get("dropout")),
        "scaled_dot_product_attention": given.get("dropout_p"),
    }
    if step.op in _BLACK_BOXES or draws.get(step.op, declared.family == "random"):
        return False
    is_unique = step.op == "rrelu" or not DESCRIPTIONS[step.op].calls[0].needs_invariants
    return is_unique and given.get("sorted") is not False


def python_body(function: Any) -> Callable[..., Any] | None:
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
