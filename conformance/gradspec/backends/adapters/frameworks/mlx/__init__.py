"""MLX, op by op and without `compile`, with its arrays taken as immutable."""

from __future__ import annotations

from gradspec.backends.adapters.declaration import Framework
from gradspec.backends.adapters.frameworks.mlx import (
    complex_numbers,
    elementwise,
    indexing,
    layers,
    linalg,
    losses,
    reductions,
    shapes,
    windows,
)

_FAMILIES = (
    elementwise,
    layers,
    windows,
    losses,
    reductions,
    linalg,
    shapes,
    indexing,
    complex_numbers,
)


def _device(device: str) -> str:
    kind, _, index = device.partition(":")
    chosen = f"mx.Device(mx.{kind}, {int(index)})" if index else f"mx.{kind}"
    without_tf32 = "import os\nos.environ['MLX_ENABLE_TF32'] = '0'\n" * (kind == "gpu")
    return f"{without_tf32}import mlx.core as mx\nmx.set_default_device({chosen})"


ADAPTER = Framework(
    device=_device,
    # The activations would each call a C++ compiler, for seconds at every new dtype and layout.
    setup="""\
import mlx.nn as nn
mx.disable_compile()
def assigned(array, index, value):
    array = mx.array(array)
    array[index] = value
    return array
def with_last_states(steps, batch_axis):
    steps = steps if isinstance(steps, tuple) else (steps,)
    return steps[0].swapaxes(0, batch_axis), *(each[None, :, -1] for each in steps)
""",
    version="mx.__version__",
    hardware="mx.device_info().get('device_name')",
    dtypes={
        **{name: f"mx.{name}" for name in ("float64", "float32", "float16", "bfloat16")},
        **{name: f"mx.{name}" for name in ("int64", "int32", "complex64")},
        "bool": "mx.bool_",
    },
    dtypes_lacked_on={"gpu": "float64"},
    # Without the dtype, NumPy's float64 would become float32.
    tensor="mx.array({array}, {dtype})",
    # NumPy cannot read bfloat16 from MLX, and an error that arises while it reads would abort.
    to_numpy="np.reshape({tensor}.tolist(), {tensor}.shape)",
    dtype_name="str({tensor}.dtype).split('.')[-1]",
    vjp="mx.vjp({function}, [{inputs}], {cotangents})[1]",
    jvp="mx.jvp({function}, [{inputs}], {tangents})[1]",
    vmap="mx.vmap({function}, tuple({dims}))",
    checkpoint="mx.checkpoint({function})",
    order=2,
    complex_gradients="pytorch",
    symbols="+ - * / % ** @ == != < <= > >=",
    lacks=(
        r"(?i)not (yet )?implemented|\bNYI\b|unsupported data type|Arrays must have type"
        # `linalg.solve` has no derivative, and its pivots are the first to say so.
        r"|VJP with respect to indices"
        r"|not supported for complex64"
        r"|not yet supported on the GPU|GPU scatter does not yet support"
    ),
    # What `scatter` says of an empty array is about shapes that MLX itself made.
    refuses=r"^(ValueError|IndexError): (?!\[scatter\] Updates .* too large)",
    operators={names: each for family in _FAMILIES for names, each in family.OPERATORS.items()},
    differences=[each for family in _FAMILIES for each in family.DIFFERENCES],
)
