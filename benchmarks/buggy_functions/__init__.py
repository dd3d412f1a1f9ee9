"""Custom autograd Functions with one realistic bug each, and their correct twins.

`PAIRS[name](True)` makes the buggy Function and `PAIRS[name](False)` its twin. Each call makes a
new class and new inputs, so no state passes from one example to another.
"""

from collections.abc import Callable

from buggy_functions import activations, indexing, layers, losses, norms, rms_norms, sequences
from buggy_functions.example import Example

__all__ = ["PAIRS", "Example"]

PAIRS: dict[str, Callable[[bool], Example]] = {
    factory.__name__: factory
    for factory in (
        activations.gelu,
        activations.mish,
        activations.silu,
        activations.snake,
        activations.swiglu,
        activations.squared_relu,
        activations.bias_relu_,
        indexing.embedding,
        indexing.segment_sum,
        indexing.top_k_router,
        layers.linear,
        layers.bias_add,
        layers.layer_scale,
        layers.modulate,
        layers.dropout,
        layers.fake_quantize,
        losses.softcap_cross_entropy,
        losses.cross_entropy,
        losses.kl_divergence,
        losses.poisson_loss,
        losses.softmax_with_lse,
        norms.layer_norm,
        norms.l2_normalize,
        norms.weight_norm,
        norms.batch_norm,
        rms_norms.rms_norm,
        rms_norms.add_rms_norm,
        rms_norms.offset_rms_norm,
        sequences.causal_attention,
        sequences.rotary_,
        sequences.gated_scan,
        sequences.causal_conv,
    )
}
