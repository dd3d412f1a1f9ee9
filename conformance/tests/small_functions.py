"""Small custom Functions, and ways to check them, for the tests of `check_function`."""

import pytest
import torch
from torch.autograd.function import once_differentiable

import gradspec


def normal(*shape, dtype=torch.float32, seed=0):
    values = torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    return values.to(dtype).requires_grad_()


def function(forward, backward, *, once=True):
    """`forward` and `backward` are those of a Function."""
    backward = once_differentiable(backward) if once else backward
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Kernel", (torch.autograd.Function,), methods).apply


def kernel(value, gradient, *, once=True):
    """From `value(*inputs)` and `gradient(*cotangents, *inputs)`."""

    def forward(ctx, *inputs):
        ctx.save_for_backward(*inputs)
        return value(*inputs)

    return function(forward, lambda ctx, *v: gradient(*v, *ctx.saved_tensors), once=once)


def sine(gradient=lambda v, x: v * x.cos(), **options):
    return kernel(torch.sin, gradient, **options)


def as_if_contiguous(x):
    """What a kernel reads that ignores the strides. It stays within the memory."""
    memory = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage())
    padded = torch.cat([memory, memory.new_zeros(x.numel())])
    return padded.as_strided(x.shape, x.contiguous().stride(), x.storage_offset())


def complaint(fn, *inputs, **options):
    with pytest.raises(gradspec.ConformanceError) as caught:
        gradspec.check_function(fn, *inputs, **options)
    return caught.value


def headline(fn, *inputs, **options):
    return str(complaint(fn, *inputs, **options)).partition("\n")[0]
