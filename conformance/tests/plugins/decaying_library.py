"""A library with PyTorch's API, whose `erf` is as wrong as its variables say."""

import os

import refgrad as torch

_erf, _grad = torch.erf, torch.autograd.grad


def _wrong_erf(x):
    real = _erf(x)
    return real + float(os.environ.get("SLOPE_ERROR", 0)) * (real - real.detach())


def _first_order_grad(*args, create_graph=False, **options):
    if create_graph:
        raise NotImplementedError("no double backward")
    return _grad(*args, **options)


torch.erf = _wrong_erf
if os.environ.get("FIRST_ORDER"):
    torch.autograd.grad = _first_order_grad
