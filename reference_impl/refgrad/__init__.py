"""The reference implementation of the spec, on NumPy and in PyTorch's spelling.

`import refgrad as torch` runs a PyTorch snippet. The public names are those in `__all__`.
"""

from . import autograd, dtypes, fft, func, linalg, nn, registry, special, utils
from . import hooks as hooks  # Adds their methods to tensors.
from . import syntax as syntax  # Declares every operator, and the Python syntax for it.
from .devices import Device as device
from .devices import get_default_device, set_default_device
from .dtypes import DType as dtype
from .dtypes import get_default_dtype, promote_types, set_default_dtype
from .factories import (
    STRIDED,
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    from_numpy,
    full,
    full_like,
    linspace,
    ones,
    ones_like,
    rand,
    rand_like,
    randint,
    randn,
    randn_like,
    scalar_tensor,
    tensor,
    zeros,
)
from .flags import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    is_inference_mode_enabled,
    no_grad,
    set_grad_enabled,
)
from .geometry import MemoryFormat, Size
from .promotion import result_type
from .randomness import Generator, manual_seed
from .tensors import Tensor

__all__ = [
    "Generator", "Size", "Tensor", "arange", "as_tensor", "autograd", "device", "dtype", "empty",
    "empty_like", "enable_grad", "eye", "fft", "from_numpy", "full", "full_like", "func",
    "get_default_device", "get_default_dtype", "inference_mode", "is_grad_enabled",
    "is_inference_mode_enabled", "linalg", "linspace", "manual_seed", "nn", "no_grad", "ones",
    "ones_like", "promote_types", "rand", "rand_like", "randint", "randn", "randn_like",
    "result_type", "scalar_tensor", "set_default_device", "set_default_dtype", "set_grad_enabled",
    "special", "tensor", "utils", "zeros",
]  # fmt: skip


_declared = {
    **registry.FUNCTIONS,
    STRIDED: STRIDED,
    **dtypes.C_NAMES,
    **{each.name: each for each in dtypes.ALL},
    **{each.value: each for each in MemoryFormat},
}
globals().update(_declared)
__all__ += list(_declared)
