"""JAX, op by op and without `jit`."""

from __future__ import annotations

from ..translating.declaration import Difference, Framework

ADAPTER = Framework(
    device="import os\nos.environ['JAX_PLATFORMS'] = {device!r}",
    setup="""\
import jax
import jax.numpy as jnp
jax.config.update("jax_enable_x64", True)
""",
    version="jax.__version__",
    dtypes={
        name: f"jnp.{name}"
        for name in ("float64", "float32", "float16", "bfloat16", "int64", "int32", "bool")
    },
    tensor="jnp.array({array}, {dtype})",
    to_numpy="np.asarray({tensor})",
    vjp="jax.vjp({function}, {inputs})[1]({cotangents})",
    order=2,
    symbols="+ - * / % ** @ == != < <= > >=",
    refuses="^(TypeError|ValueError)",
    operators={
        "abs sin cos": "jnp.{op}({input})",
        "mul": "jnp.multiply({input}, {other})",
        "pow": "jnp.power({input}, {exponent})",
        "sum": "jnp.sum({input}, {dim}, {dtype}, keepdims={keepdim})",
        "permute": "jnp.transpose({input}, {dims})",
        "expand": lambda input, size: None if -1 in size else f"jnp.broadcast_to({input}, {size})",
        "getitem.basic": "{input}[{index}]",
        "index_select": "jnp.take({input}, {index}, {dim})",
        "detach": "jax.lax.stop_gradient({input})",
    },
    differences=[
        Difference(
            "index_select",
            "an index that is out of range is clamped, or gives NaN",
            lambda input, dim, index: (index.values >= input.shape[dim]).any(),
        )
    ],
)
