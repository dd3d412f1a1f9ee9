"""`torch.autograd.function`."""

from ..functions import Function, FunctionCtx, once_differentiable

__all__ = ["Function", "FunctionCtx", "once_differentiable"]
