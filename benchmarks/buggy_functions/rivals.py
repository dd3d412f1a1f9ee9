"""PyTorch's own checks, run on an example as someone who knows them would run them.

A rival catches a bug if it fails the buggy Function and passes the twin. Both work on copies of
the inputs and leave the global generator as they found it.
"""

import warnings
from typing import Any

import torch

from buggy_functions.example import Example
from buggy_functions.operators import Operators

# Below float64, the step is near the cube root of the dtype's epsilon, which suits a central
# difference. `nondet_tol` allows for atomic additions.
OPTIONS: dict[Any, dict[str, float]] = {
    torch.float64: {"nondet_tol": 1e-12},
    torch.float32: {"eps": 2**-8, "atol": 1e-3, "rtol": 1e-3, "nondet_tol": 1e-5},
    torch.float16: {"eps": 2**-4, "atol": 3e-2, "rtol": 3e-2, "nondet_tol": 1e-2},
}


def _copy(value: Any, dtype: Any) -> Any:
    if not isinstance(value, torch.Tensor) or not value.is_floating_point():
        return value
    return value.detach().to(dtype, copy=True).requires_grad_(value.requires_grad)


def gradcheck_fails(example: Example) -> bool | None:
    """Whether gradcheck or gradgradcheck objects, in the widest dtype that the kernel has.

    None for a surrogate gradient, which finite differences cannot judge.
    """
    if example.surrogate:
        return None

    def call(*inputs: Any) -> Any:
        torch.default_generator.manual_seed(0)
        return example.function.apply(
            *(x.clone() if i in example.mutates else x for i, x in enumerate(inputs))
        )

    checks = [torch.autograd.gradcheck]
    # once_differentiable is the only decorator on any backward here.
    if not hasattr(example.function.backward, "__wrapped__"):
        checks.append(torch.autograd.gradgradcheck)
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Input #.* not a double precision")
        for check in checks:
            inputs = tuple(_copy(x, example.widest) for x in example.inputs)
            try:
                check(call, inputs, **OPTIONS[example.widest])
            except RuntimeError:
                return True
    return False


def opcheck_fails(example: Example) -> bool | None:
    """Whether opcheck objects to forward or to backward, each made into a custom operator.

    None if the Function takes an argument that an operator's schema cannot describe.
    """
    if not Operators.can_wrap(example):
        return None
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for operator, arguments in Operators(example).samples():
            results = torch.library.opcheck(operator, arguments, raise_exception=False)
            if any(result != "SUCCESS" for result in results.values()):
                return True
    return False
