"""Replays the samples of PyTorch's OpInfo database on the reference."""

import contextlib
import functools
from collections import defaultdict

import numpy as np
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import refgrad
from gradspec.oracle.audit import Audit, auditing
from refgrad.nn import functional as F


def differentiable(dtype=torch.float64):
    """The variants of each name."""
    found = defaultdict(list)
    for each in op_db:
        if each.supports_autograd and dtype in each.supported_dtypes("cpu"):
            found[each.name].append(each)
    return found


def _by_name(name):
    for root in (refgrad, refgrad.Tensor):
        with contextlib.suppress(AttributeError):
            found = functools.reduce(getattr, name.split("."), root)
            if callable(found := getattr(found, "fget", found)):
                return found
    return None


# OpInfo calls these through a wrapper, mostly to put the tensor that it differentiates by first.
WRAPPED = {
    "__rdiv__": lambda x, y: y / x,
    "einsum": lambda operands, equation: refgrad.einsum(equation, operands),
    "nn.functional.embedding": lambda weight, at, **k: F.embedding(at, weight, **k),
    "nn.functional.embedding_bag": lambda weight, at, **k: F.embedding_bag(at, weight, **k),
    "polygamma": lambda x, n: refgrad.polygamma(n, x),
    "special.polygamma": lambda x, n: refgrad.special.polygamma(n, x),
    "where": lambda x, condition, y: refgrad.where(condition, x, y),
    "zero_": lambda x: x.clone().zero_(),
}


def counterpart(name):
    return WRAPPED.get(name) or _by_name(name)


def _as_a_leaf(argument):
    """A sample may be a view that was taken in no_grad, which no gradient reaches."""
    is_tracked = isinstance(argument, torch.Tensor) and argument.requires_grad
    return argument.detach().requires_grad_() if is_tracked else argument


def _in_the_reference(argument):
    if isinstance(argument, torch.dtype | torch.memory_format):
        return getattr(refgrad, str(argument).removeprefix("torch."))
    if not isinstance(argument, torch.Tensor):
        return argument
    size = argument.untyped_storage().nbytes() // argument.element_size()
    memory = refgrad.tensor(argument.detach().as_strided((size,), (1,), 0).numpy(force=True))
    window = memory.as_strided(argument.shape, argument.stride(), argument.storage_offset())
    return window.detach().requires_grad_(argument.requires_grad)


def _outcome(module, function, sample, args, kwargs):
    """The results, and then the gradients of a weighted sum of those that are unique."""
    inputs = [e for e in tree_leaves([args, kwargs]) if getattr(e, "requires_grad", False)]
    results = sample.output_process_fn_grad(function(*args, **kwargs))
    results = list(results) if isinstance(results, list | tuple) else [results]
    values = [np.array(each.numpy(force=True)) for each in results]
    tracked = [each for each in results if each.requires_grad]
    if not tracked:
        return values, []
    turns = [module.tensor(np.exp(1j * np.arange(e.numel()))).reshape(e.shape) for e in tracked]
    pairs = zip(turns, tracked, strict=True)
    weights = [
        (each if result.is_complex() else each.real).to(result.dtype) for each, result in pairs
    ]
    gradients = module.autograd.grad(tracked, inputs, weights, materialize_grads=True)
    return values, [each.to_dense().numpy(force=True) for each in gradients]


def _differ(ours, theirs, *, is_narrow):
    return len(ours) != len(theirs) or not all(
        (a.shape, a.dtype) == (b.shape, b.dtype)
        and np.allclose(
            a, b, 1e-5 if is_narrow or a.real.itemsize < 8 else 1e-7, 1e-7, equal_nan=True
        )
        for a, b in zip(ours, theirs, strict=True)
    )


def disagreement(variants, dtype=torch.float64):
    """The first, or `None`. Where there is no derivative, only the results are compared."""
    function = counterpart(variants[0].name)
    for info in variants:
        for sample in info.sample_inputs("cpu", dtype, requires_grad=True):
            given = tree_map(_as_a_leaf, ((sample.input, *sample.args), sample.kwargs))
            dtypes = {getattr(each, "dtype", None) for each in tree_leaves(given)}
            is_narrow = bool(dtypes & {torch.float32, torch.complex64})
            ours = tree_map(_in_the_reference, given)
            expected = _outcome(torch, info.op, sample, *given)
            with auditing(Audit()) as audit:
                values, gradients = _outcome(refgrad, function, sample, *ours)
            if not (audit.undefined or audit.tied) and _differ(
                values, expected[0], is_narrow=is_narrow
            ):
                return f"the results of {sample.summary()}"
            if not audit.is_ambiguous and _differ(gradients, expected[1], is_narrow=is_narrow):
                return f"the gradients of {sample.summary()}"
    return None
