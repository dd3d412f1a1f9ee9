"""tinygrad, without `TinyJit` and without `assign`."""

from __future__ import annotations

from gradspec.backends.adapters.declaration import Framework
from gradspec.backends.adapters.frameworks.tinygrad import (
    elementwise,
    indexing,
    layers,
    linalg,
    losses,
    reductions,
    shapes,
    windows,
)

_FAMILIES = (elementwise, layers, windows, losses, reductions, linalg, shapes, indexing)
_SETUP = """\
from importlib import metadata
from tinygrad import Context, Tensor, dtypes, nn

def vjp(function, inputs, cotangents):
    pairs = zip(function(*inputs), cotangents)
    parts = [output.gradient(*inputs, gradient=cotangent) for output, cotangent in pairs]
    return [sum(each[1:], each[0]) for each in zip(*parts)]

def loaded(layer, **state):
    Tensor.manual_seed(0)  # Forgets the lazy draws of the initial weights.
    vars(layer).update(state)
    return layer
"""


# By their words, as internal errors have the same types.
_REFUSALS = [
    "^IndexError: .* is not supported",
    "^RuntimeError: (base needs to be float|self.ndim must equal|expect self.dtype)",
    "^ValueError: cannot broadcast",
    "^RuntimeError: .* contains different values for the same key",  # `einsum` does not broadcast.
    "^AssertionError: (Input Tensor shape|kernel size cannot|flip args|self.ndim, index.ndim)",
]


def _device(device: str) -> str:
    """`cpu` is the emulator, which needs no compiler. `CPU` is tinygrad's own, with clang."""
    name = "PYTHON" if device == "cpu" else device
    # No kernel cache on disk, and no pool of compiling processes beside our workers.
    return f"import os\nos.environ.update(DEV={name!r}, CACHELEVEL='0', PARALLEL='0')"


ADAPTER = Framework(
    device=_device,
    setup=_SETUP,
    # There is no `__version__`, and a checkout has no distribution either.
    version="next((each.version for each in metadata.distributions(name='tinygrad')), 'unknown')",
    dtypes={
        name: f"dtypes.{name}"
        for name in ("float64", "float32", "float16", "bfloat16", "int64", "int32", "bool")
    },
    dtypes_lacked_on={"METAL": "float64"},
    too_slow_on="cpu PYTHON",  # The emulator takes minutes, which would pass for a hang.
    # A 0-d array becomes a constant, and equal constants are one node. `clone` gives it a buffer.
    tensor=lambda array, dtype: (
        f"Tensor({array}, dtype={dtype})"
        + ("" if array.startswith(("np.array([", "np.zeros")) else ".clone()")
    ),
    # A constant has no device, and `numpy` alone would compile it for `CPU`.
    to_numpy="({tensor} if {tensor}.device else {tensor}.clone()).numpy()",
    dtype_name="'bfloat16' if {tensor}.dtype == dtypes.bfloat16 else None",
    vjp="vjp({function}, [{inputs}], {cotangents})",
    seed="Tensor.manual_seed({seed})",
    order=2,
    # It has a second derivative, through every Jacobi rotation, but that takes minutes to compile.
    once_differentiable="linalg.svd linalg.svdvals",
    symbols="+ - * / % ** @ == != < <= > >=",
    refuses="|".join(_REFUSALS),
    operators={names: each for family in _FAMILIES for names, each in family.OPERATORS.items()},
    differences=[each for family in _FAMILIES for each in family.DIFFERENCES],
)
