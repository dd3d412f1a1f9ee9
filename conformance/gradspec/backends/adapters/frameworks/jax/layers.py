"""Activations and normalisations."""

from __future__ import annotations

from gradspec.backends.adapters.arguments import Operand
from gradspec.backends.adapters.declaration import Difference, Spelling
from refgrad.geometry import Shape


def _layer_norm(input: Operand, normalized_shape: Shape, eps: float) -> str:
    axes = tuple(range(-len(normalized_shape), 0))
    # The default algorithm is documented as the less accurate one.
    return f"jax.nn.standardize({input}, {axes}, epsilon={eps}, algorithm='stable')"


OPERATORS: dict[str, Spelling] = {
    "relu sigmoid silu softplus": "jax.nn.{op}({input})",
    "hardtanh": "jax.nn.hard_tanh({input})",
    "logsigmoid": "jax.nn.log_sigmoid({input})",
    "leaky_relu": "jax.nn.leaky_relu({input}, {negative_slope})",
    "elu": "jax.nn.elu({input}, {alpha})",
    "gelu": lambda input, approximate: f"jax.nn.gelu({input}, {approximate == 'tanh'})",
    "glu softmax log_softmax": "jax.nn.{op}({input}, {dim})",
    "layer_norm": _layer_norm,
}

DIFFERENCES: list[Difference] = []
