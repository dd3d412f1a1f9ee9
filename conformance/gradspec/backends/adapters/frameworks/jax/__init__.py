"""JAX, op by op and without `jit`."""

from __future__ import annotations

from dataclasses import replace

from gradspec.backends.adapters.declaration import Framework
from gradspec.backends.adapters.frameworks.jax import (
    complex_numbers,
    elementwise,
    indexing,
    layers,
    linalg,
    reductions,
    shapes,
    windows,
)
from gradspec.model.program import DTYPES

_FAMILIES = (elementwise, layers, windows, reductions, linalg, shapes, indexing, complex_numbers)
# On the CPU both say "cpu".
_HARDWARE = (
    "', '.join(dict.fromkeys(line for each in jnp.zeros(()).devices()"
    " for line in [each.device_kind, *each.client.platform_version.splitlines()]))"
)


def _device(device: str) -> str:
    platform, _, index = device.partition(":")
    lines = ["import jax", f"jax.config.update('jax_platforms', {platform!r})"]
    if platform != "cpu":  # Each worker would claim three quarters of the memory.
        lines[:0] = ["import os", "os.environ.setdefault('XLA_PYTHON_CLIENT_PREALLOCATE', 'false')"]
    if index:
        lines.append(f"jax.config.update('jax_default_device', jax.devices()[{int(index)}])")
    return "\n".join(lines)


ADAPTER = Framework(
    device=_device,
    setup="""\
import jax.numpy as jnp
jax.config.update('jax_enable_x64', True)
jax.config.update('jax_default_matmul_precision', 'highest')  # A GPU would use TF32.
def lu_factor(a):
    factors, pivots = jax.scipy.linalg.lu_factor(a)
    return factors, pivots + 1
""",
    version="jax.__version__",
    hardware=_HARDWARE,
    dtypes={name: f"jnp.{name}" for name in (*DTYPES, "int32")},
    tensor="jnp.array({array}, {dtype})",
    to_numpy="np.asarray({tensor})",
    vjp="jax.vjp({function}, {inputs})[1]({cotangents})",
    jvp="jax.jvp({function}, [{inputs}], {tangents})[1]",
    vmap="jax.vmap({function}, tuple({dims}))",
    checkpoint="jax.checkpoint({function})",
    order=2,
    complex_gradients="conjugate",
    lacks="^NotImplementedError|can't apply forward-mode autodiff"
    # Under a transform, no shape may depend on values.
    "|^NonConcreteBooleanIndexError|^TracerBoolConversionError|^ConcretizationTypeError",
    symbols="+ - * / % ** @ == != < <= > >=",
    refuses="^(TypeError|ValueError)",
    operators={names: each for family in _FAMILIES for names, each in family.OPERATORS.items()},
    differences=[each for family in _FAMILIES for each in family.DIFFERENCES],
)

JITTED = replace(ADAPTER, jit="jax.jit({function})")
