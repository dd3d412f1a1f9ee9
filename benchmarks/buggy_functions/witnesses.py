"""For each pair, a legitimate use in which the bug shows.

A use takes something to call and the example's inputs, and returns what its user would see. It is
run on the Function and on plain PyTorch in float64, and the two are compared.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from buggy_functions import PAIRS, Example
from buggy_functions.example import Tensor
from buggy_functions.formulas import formula

Use = Callable[..., Sequence[Tensor]]

# Relative to the largest magnitude in the expected tensor, with a floor for a gradient of zero.
TOLERANCES = {torch.float64: 1e-10, torch.float32: 2e-5, torch.float16: 3e-3, torch.bfloat16: 2e-2}


def pattern(like: Tensor) -> Tensor:
    """An uneven gradient that every dtype holds exactly."""
    return ((torch.arange(like.numel()) * 5 % 13 - 4) / 8).view(like.shape).to(like.dtype)


def loss(output: Any) -> Tensor:
    outputs = output if isinstance(output, tuple) else (output,)
    return sum((x * pattern(x)).sum() for x in outputs if x.requires_grad)


def gradients(total: Tensor, inputs: Sequence[Any], **options: bool) -> list[Tensor]:
    wanted = [x for x in inputs if getattr(x, "requires_grad", False)]
    return list(torch.autograd.grad(total, wanted, materialize_grads=True, **options))


def plain(f: Any, *inputs: Any) -> list[Tensor]:
    output = f(*inputs)
    outputs = output if isinstance(output, tuple) else (output,)
    return [*outputs, *gradients(loss(output), inputs)]


def _concatenated(f: Any, *inputs: Any) -> list[Tensor]:
    return gradients(loss(torch.cat([f(*inputs), inputs[0]], -1)), inputs)


def _beside_a_branch(f: Any, x: Tensor, weight: Tensor) -> list[Tensor]:
    return gradients(loss(2 * x + f(x, weight)), [x, weight])


def _two_calls(f: Any, x: Tensor, *rest: Any) -> list[Tensor]:
    outputs = [f(x, *rest), f(3 * x + 1, *rest)]
    first, second = (out[0] if isinstance(out, tuple) else out for out in outputs)
    return [first, *gradients(loss((first, second)), [x])]


def _two_backwards(f: Any, *inputs: Any) -> list[Tensor]:
    total = f(*inputs) / 4
    gradients(total, inputs, retain_graph=True)
    return gradients(total, inputs)


def _penalty(f: Any, x: Tensor, *rest: Any) -> list[Tensor]:
    total = f(x, *rest).square().sum()
    (slope,) = gradients(total, [x], create_graph=True)
    (total + slope.square().sum()).backward()
    return [x.grad]


def _input_afterwards(f: Any, x: Tensor, *rest: Any) -> list[Tensor]:
    f(x, *rest)
    return [x]


def _result_unused(f: Any, x: Tensor, bias: Tensor) -> list[Tensor]:
    hidden = x.clone()
    f(hidden, bias)
    return gradients(loss(hidden), [x, bias])


def _output_rescaled(f: Any, logits: Tensor, k: int) -> list[Tensor]:
    return gradients(loss(f(logits, k)[0].mul_(2.5)), [logits])


def _many_rows(f: Any, x: Tensor, bias: Tensor) -> list[Tensor]:
    return gradients(f(x.repeat(128, 1), bias).sum(), [bias])


WITNESSES: dict[str, Use] = {
    "add_rms_norm": plain,
    "batch_norm": _two_calls,
    "bias_add": _many_rows,
    "bias_relu_": _result_unused,
    "causal_attention": lambda f, query, key, value, _: plain(f, query, key, value, 1.0),
    "causal_conv": lambda f, x, taps: plain(f, x[..., :2], taps),
    "cross_entropy": _input_afterwards,
    "dropout": plain,
    "embedding": lambda f, table, _: plain(f, table, torch.tensor([3, 7, 3])),
    "fake_quantize": lambda f, x, step, _: plain(f, x, step, 4),
    "gated_scan": lambda f, x, decay: plain(f, x.repeat(5, 1), decay.repeat(5, 1)),
    "gelu": plain,
    "kl_divergence": plain,
    "l2_normalize": lambda f, x, eps: plain(f, x / 1024, eps),
    "layer_norm": plain,
    "layer_scale": lambda f, x, scale: plain(f, x[:20], scale),
    "linear": lambda f, x, weight, bias: plain(f, x, weight.detach(), bias),
    "mish": lambda f, x: plain(f, 32 * x),
    "modulate": lambda f, x, scale: plain(f, x, scale[:1]),
    "offset_rms_norm": _beside_a_branch,
    "poisson_loss": _two_backwards,
    "rms_norm": lambda f, x, weight: plain(f, x[:, ::2], weight[:8]),
    "rotary_": lambda f, x, positions: gradients(loss(f(x.clone(), positions)), [x]),
    "segment_sum": _two_calls,
    "silu": _penalty,
    "snake": _penalty,
    "softcap_cross_entropy": lambda f, logits, labels, cap: plain(f, 8 * logits, labels, cap),
    "softmax_with_lse": lambda f, x: gradients(loss(f(x)[1]), [x]),
    "squared_relu": lambda f, x: plain(f, x.mT),
    "swiglu": _concatenated,
    "top_k_router": _output_rescaled,
    "weight_norm": plain,
}

# In these uses the right answer is PyTorch's own error, and the bug is to go on without one.
REFUSALS = {"snake": "once_differentiable", "top_k_router": "modified by an inplace operation"}


def _widened(value: Any) -> Any:
    if not isinstance(value, torch.Tensor) or not value.is_floating_point():
        return value
    return value.detach().to(torch.float64, copy=True).requires_grad_(value.requires_grad)


def _close(found: Tensor, expected: Tensor, tolerance: float) -> bool:
    if found.shape != expected.shape:
        return False
    scale = float(expected.detach().abs().max()) if expected.numel() else 0
    return bool(torch.allclose(found.double(), expected.double(), 0, tolerance * max(scale, 0.1)))


def agrees(name: str, example: Example, use: Use) -> bool:
    """Whether the Function does in this use what plain PyTorch does."""
    seen = []
    for f, inputs in (
        (formula(name), [_widened(x) for x in example.inputs]),
        (example.function.apply, list(example.inputs)),
    ):
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            seen.append(use(f, *inputs))
    tolerance = TOLERANCES[example.inputs[0].dtype]
    return all(_close(found, expected, tolerance) for expected, found in zip(*seen, strict=True))


def shows_a_bug(name: str, buggy: bool) -> bool:
    return not agrees(name, PAIRS[name](buggy), WITNESSES[name])
