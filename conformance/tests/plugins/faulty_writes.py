"""PyTorch with two unrelated faults: an unrecorded write to gapped views, and a flat tanh slope."""

import torch

_library = torch.library.Library("aten", "IMPL")
_add = torch.library.get_kernel("aten::add_.Tensor", "AutogradCPU")


def _add_in_place(keys, x, other, alpha=1):
    is_gapped = x._base is not None and not x._base.is_leaf and not x.is_contiguous()
    with torch.set_grad_enabled(torch.is_grad_enabled() and not is_gapped):
        operand = other if torch.is_tensor(other) else torch.tensor(other, dtype=x.dtype)
        return _add.call_boxed(keys, x, operand, alpha=alpha)


class _Tanh(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        with torch._C._AutoDispatchBelowAutograd():
            result = torch.ops.aten.tanh(x)
        ctx.slope = 1 - result * result
        return result

    @staticmethod
    def backward(ctx, grad):
        return grad * ctx.slope


_library.impl("add_.Tensor", _add_in_place, "AutogradCPU", with_keyset=True)
_library.impl("tanh", _Tanh.apply, "AutogradCPU")
