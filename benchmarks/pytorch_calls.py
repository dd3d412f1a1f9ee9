"""Calls of PyTorch's own operators, on which a check of functions must raise no false alarm."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

# By kind of operand. `x` and `y` are any numbers, `p` is positive, `u` lies between 0 and 1.
_OPERANDS: dict[str, Callable[[], Any]] = {
    "x": lambda: torch.randn(4, 6),
    "y": lambda: torch.randn(4, 6),
    "p": lambda: torch.rand(4, 6) * 3 + 0.2,
    "u": lambda: torch.rand(4, 6) * 0.9 + 0.05,
    "q": lambda: torch.rand(4, 6).softmax(-1),
    "row": lambda: torch.randn(6),
    "bias": lambda: torch.randn(6),
    "w": lambda: torch.randn(6, 5),
    "a": lambda: torch.randn(4, 4) + 4 * torch.eye(4),
    "s": lambda: (lambda m: m @ m.T + 2 * torch.eye(4))(torch.randn(4, 4)),
    "b": lambda: torch.randn(2, 4, 6),
    "c": lambda: torch.randn(2, 4, 6),
    "d": lambda: torch.randn(2, 4, 6),
    "image": lambda: torch.randn(2, 4, 6, 6),
    "kernel": lambda: torch.randn(4, 4, 3, 3),
    "labels": lambda: torch.randint(6, (4,)),
    "index": lambda: torch.randint(4, (4, 6)),
    "rows": lambda: torch.randint(4, (5,)),
    "mask": lambda: torch.rand(4, 6) > 0.5,
}
_UNARY = "abs neg sin cos tan sinh cosh tanh asinh atan exp expm1 erf erfc sigmoid square sinc"
_POSITIVE = "log log2 log1p sqrt rsqrt reciprocal lgamma digamma"
_ACTIVATIONS = "relu relu6 elu selu celu gelu silu mish softplus softsign hardswish hardtanh"
_BINARY = "add sub mul maximum minimum atan2 hypot logaddexp"
_REDUCTIONS = "sum mean prod var std amax logsumexp cumsum cumprod softmax log_softmax"
CALLS = [
    *(f"torch.{each}(x)" for each in _UNARY.split()),
    *(f"torch.{each}(p)" for each in _POSITIVE.split()),
    *(f"torch.{each}(u)" for each in ("acos", "atanh", "logit")),
    *(f"F.{each}(x)" for each in _ACTIVATIONS.split()),
    *(f"torch.{each}(x, y)" for each in _BINARY.split()),
    *(f"torch.{each}(x, -1)" for each in _REDUCTIONS.split()),
    *"""\
x / p; p ** x; torch.lerp(x, y, u); torch.addcmul(x, y, row); x.clamp(-0.5, 0.5)
torch.where(mask, x, y); x.masked_fill(mask, 2); x.max(-1); x.sort(-1); x.topk(2); x.median(-1)
torch.linalg.vector_norm(x, dim=-1); F.normalize(x); F.cosine_similarity(x, y); F.glu(x)
x @ w; torch.bmm(b, c.mT); F.linear(x, y); torch.einsum('bij,ij->bi', b, x); torch.outer(row, bias)
F.layer_norm(x, (6,), row, bias); F.rms_norm(x, (6,), row, 1e-5); F.group_norm(image, 2)
F.batch_norm(x, None, None, row, bias, True); F.scaled_dot_product_attention(b, c, d)
F.conv2d(image, kernel); F.conv_transpose2d(image, kernel); F.max_pool2d(image, 2)
F.avg_pool2d(image, 3); F.adaptive_avg_pool2d(image, 4); F.pad(b, (2, 1), 'reflect')
F.interpolate(image, scale_factor=1.5, mode='bilinear'); F.pixel_shuffle(image, 2); F.dropout(x)
F.cross_entropy(x, labels); F.cross_entropy(x, q); F.mse_loss(x, y); F.smooth_l1_loss(x, y)
F.binary_cross_entropy_with_logits(x, u); F.kl_div(x, q, reduction='sum'); F.embedding(rows, x)
x.gather(0, index); x.scatter_add(0, index, y); x.index_select(0, rows); torch.cat([x, y])
x.flip(0); x.roll(2, 1); x.tril(); x.repeat(2, 1); x.chunk(2, 1); x.t()
torch.linalg.solve(a.float(), x.float()); torch.linalg.cholesky(s.float())
torch.linalg.slogdet(a.float()); torch.linalg.eigvalsh(s.float())
""".replace("\n", "; ")
    .strip("; ")
    .split("; "),
]


def example(call: str, dtype: Any, seed: int = 0) -> tuple[Callable[..., Any], list[Any]]:
    names = [each for each in compile(call, "<call>", "eval").co_names if each in _OPERANDS]
    function = eval(
        f"lambda {', '.join(names)}: {call}", {"torch": torch, "F": torch.nn.functional}
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        made = [_OPERANDS[name]() for name in names]
    return function, [e.to(dtype).requires_grad_() if e.is_floating_point() else e for e in made]
