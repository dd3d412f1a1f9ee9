"""A subclass with two copies and a mode, with the fault that `FAULT` names planted in them."""

import os

import torch
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_map, tree_map_only

aten = torch.ops.aten
FAULT = os.environ.get("FAULT")


def _abstract():
    raise NotImplementedError


def _kernel(func, args, kwargs, is_second):
    result = func(*args, **kwargs)
    match FAULT, func.overloadpacket:
        case ("wrong_sin", aten.sin) | ("wrong_neg", aten.neg):
            return result * 2
        case "wrong_backward", aten.tanh_backward:
            return result * 2
        case "wrong_beside_plain", aten.mul if is_second is None:
            return result * 2
        case "second_is_wrong", aten.sin if is_second:
            return result + 1
        case "copying_view", aten.t:
            return result.clone()
        case "second_is_copied", aten.t if is_second:
            return result.clone()
        case "aliasing_clone", aten.clone:
            return args[0].view_as(args[0])
        case "slip", aten.sin | aten.pow:
            return len(None)
        case "abstract", aten.sin:
            return _abstract()
        case "names_it", aten.sin:
            raise NotImplementedError(f"there is no kernel for {func}")
        case "says_so", aten.sin:
            raise RuntimeError("sin is not supported here")
        case "says_otherwise", aten.sin:
            raise RuntimeError("this is not supported here")
    return result


class Paired(torch.Tensor):
    def __new__(cls, first, second):
        layout = {"strides": first.stride(), "storage_offset": first.storage_offset()}
        return cls._make_wrapper_subclass(
            cls, first.shape, dtype=first.dtype, device=first.device, **layout
        )

    def __init__(self, first, second):
        self.first, self.second = first, second

    def __repr__(self):
        return f"Paired({self.first}, {self.second})"

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if FAULT == "declines" and func.overloadpacket in (aten.sin, aten.pow, aten.add_):
            return NotImplemented
        if FAULT == "bare" and func is aten.sin.default:
            raise NotImplementedError
        if FAULT == "writes_before_refusing" and func is aten.add_.Tensor:
            args[0].second.zero_()
        is_mixed = any(type(each) is torch.Tensor and each.ndim for each in args)
        results = [
            _kernel(
                func,
                *tree_map_only(cls, lambda each, name=name: getattr(each, name), (args, kwargs)),
                None if is_mixed else name == "second",
            )
            for name in ("first", "second")
        ]
        paired = tree_map(lambda a, b: cls(a, b) if torch.is_tensor(a) else a, *results)
        return return_and_correct_aliasing(func, args, kwargs, paired)


def wrap(tensor):
    if FAULT == "no_half" and tensor.dtype is torch.float16:
        raise TypeError("no float16")
    return Paired(tensor, tensor.clone())


def unwrap(tensor):
    held = tensor.first, tensor.second
    return [each.clone() for each in held] if FAULT == "unwraps_copies" else held


class Mode(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _kernel(func, args, kwargs or {}, False)

    def __exit__(self, *details):
        super().__exit__(*details)
        if FAULT == "raises_on_exit":
            raise RuntimeError("unbalanced")
