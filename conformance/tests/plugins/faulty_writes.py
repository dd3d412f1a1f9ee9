"""PyTorch with two unrelated faults: an unrecorded write to gapped views, and a flat tanh slope."""

import torch

_library = torch.library.Library("aten", "IMPL")
_add, _tanh = torch.Tensor.add_, torch.ops.aten.tanh.default


def _add_in_place(x, *args, **kwargs):
    is_gapped = x._base is not None and not x._base.is_leaf and not x.is_contiguous()
    with torch.set_grad_enabled(torch.is_grad_enabled() and not is_gapped):
        return _add(x, *args, **kwargs)


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        with torch._C._AutoDispatchBelowAutograd():
            result = _tanh(x)
        ctx.slope = 1 - result * result
        return result

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.slope


torch.Tensor.add_ = _add_in_place
_library.impl("tanh", _Tanh.apply, "AutogradCPU")
