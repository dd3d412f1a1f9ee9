"""`torch.func`: transforms of functions, which nest. `vmap` is the loop that it stands for."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from .autograd.forward_ad import make_dual, unpack_dual
from .autograd.passes import partial_pass
from .errors import violation
from .flags import Switch, modes
from .registry import FUNCTIONS
from .tangents import Level, is_tracked, tracked_edge
from .tensors import Tensor

__all__ = ["grad", "jvp", "vjp", "vmap"]

Function = Callable[..., Any]


def _mapped(function: Function, *trees: Any) -> Any:
    """A tree is a tensor, or a tuple or list of trees. Those given have one structure."""
    if not isinstance(trees[0], tuple | list):
        return function(*trees)
    parts = [_mapped(function, *each) for each in zip(*trees, strict=True)]
    return getattr(trees[0], "_make", type(trees[0]))(parts)


def _flat(tree: Any) -> list[Tensor]:
    found: list[Tensor] = []
    _mapped(found.append, tree)
    return found


def _tangent(output: Tensor) -> Tensor:
    tangent = unpack_dual(output).tangent
    return output.blank() if tangent is None else tangent


def jvp(func: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    with Switch(levels=(*modes.levels, Level())):  # FWD-3
        outputs = func(*_mapped(make_dual, primals, tangents))
        return _mapped(lambda each: unpack_dual(each).primal, outputs), _mapped(_tangent, outputs)


def vjp(func: Function, *primals: Any) -> tuple[Any, Function]:
    copies = _mapped(lambda each: each.clone().requires_grad_(), primals)
    edges = {id(each): tracked_edge(each) for each in _flat(copies)}
    with Switch(grad=True):
        outputs = func(*copies)
    for each in _flat(copies):  # What still requires grad after this belongs to the caller.
        each.wants_grad = False

    def pull_back(cotangents: Any) -> Any:
        pairs = zip(_flat(outputs), _flat(cotangents), strict=True)
        roots = [(edge, start) for each, start in pairs if (edge := each.gradient_edge())]
        keeps_graph = is_tracked(_flat([outputs, cotangents]))
        reached = partial_pass(roots, set(edges.values()), True, keeps_graph)
        return _mapped(lambda each: reached.get(edges[id(each)], each.blank()), copies)

    with Switch(grad=is_tracked(_flat(outputs))):
        return _mapped(lambda each: each.clone(), outputs), pull_back


def grad(func: Function, argnums: int | tuple[int, ...] = 0) -> Function:
    chosen = [argnums] if isinstance(argnums, int) else argnums

    def gradient(*args: Any) -> Any:
        def of_chosen(*copies: Any) -> Any:
            return func(*(dict(enumerate(args)) | dict(zip(chosen, copies, strict=True))).values())

        output, pull_back = vjp(of_chosen, *(args[at] for at in chosen))
        if not isinstance(output, Tensor) or output.ndim:
            raise violation("GRAPH-3", "func.grad needs a function that returns a 0-d tensor")
        grads = pull_back(output.new_ones(()))
        return grads[0] if isinstance(argnums, int) else grads

    return gradient


def vmap(func: Function, in_dims: Any = 0, out_dims: Any = 0) -> Function:
    def looped(*args: Any) -> Any:
        dims = in_dims if isinstance(in_dims, tuple) else (in_dims,) * len(args)
        pairs = list(zip(args, dims, strict=True))
        sizes = {each.shape[dim] for arg, dim in pairs if dim is not None for each in _flat(arg)}
        if len(sizes) != 1 or 0 in sizes:
            raise violation("MODE-3", "the batches must have the same size, not 0", ValueError)
        results = [func(*(_sample(*each, at) for each in pairs)) for at in range(max(sizes))]
        if not isinstance(out_dims, tuple):
            return _stacked(results, out_dims)
        return tuple(_stacked(*e) for e in zip(zip(*results, strict=True), out_dims, strict=True))

    return looped


def _sample(tree: Any, dim: int | None, at: int) -> Any:
    return tree if dim is None else _mapped(lambda each: each.select(dim, at), tree)


def _stacked(trees: Sequence[Any], dim: int) -> Any:
    return _mapped(lambda *each: FUNCTIONS["stack"](each, dim), *trees)
