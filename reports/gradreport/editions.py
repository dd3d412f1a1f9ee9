"""Which cases an expectations file can know of. The suite gets a new edition when it grows."""

from __future__ import annotations

import re

LATEST = 3
# The operators of the first edition. The second adds all others.
_FIRST = """
abs acos adaptive_avg_pool2d adaptive_max_pool2d add addbmm addcdiv addcmul addmm addmv addr amax
amin as_strided as_strided_scatter asin atan atan2 avg_pool2d avg_pool3d baddbmm batch_norm
binary_cross_entropy bmm cat ceil cholesky_inverse cholesky_solve chunk clamp clone contiguous
conv2d conv2d.depthwise conv2d.dilated conv3d conv3d.dilated conv_transpose2d conv_transpose3d
copy_ cos cosh cross_entropy cumsum detach diag diagonal diagonal_scatter dist div dot dropout elu
embedding eq erf erfinv exp expand expand_as exponential_ fill_ flatten flip floor fmod frac gather
ge gelu geometric_ geqrf getitem.advanced getitem.basic glu gt hardshrink hardtanh histc index_add
index_copy index_fill index_put index_select kl_div kthvalue l1_loss layer_norm le leaky_relu lerp
lgamma linalg.cholesky linalg.cross linalg.eig linalg.eigh linalg.householder_product linalg.inv
linalg.lstsq linalg.lu_factor linalg.lu_solve linalg.qr linalg.solve linalg.solve_triangular
linalg.svd linear log log1p log_normal_ log_softmax logsigmoid lt masked_fill masked_scatter
masked_select matmul max max.all max_pool2d max_pool3d max_unpool2d max_unpool3d maximum mean
median median.all min min.all minimum mm mode movedim mse_loss mul multi_margin_loss
multilabel_margin_loss mv narrow ne neg nll_loss nll_loss.2d nonzero norm normal_ ormqr outer
permute pow prelu prod pstrf reciprocal relu remainder repeat reshape resize_ round rrelu rsqrt
scaled_dot_product_attention scatter scatter_add select select_scatter setitem.advanced
setitem.basic sigmoid sign silu sin sinh slice_scatter smooth_l1_loss soft_margin_loss softmax
softplus softshrink sort split split_with_sizes sqrt squeeze stack sub sum sum_to_size t tan tanh
threshold to topk trace transpose tril triu trunc unbind unflatten unfold uniform_ unsqueeze view
view_as where zero_ zeros_like
"""
_OF_THE_FIRST = frozenset(_FIRST.split())
_OWN_CASE = re.compile(r"(?:ops|programs/in-place)/([^/]+)/")
# The kinds of case that it adds for every operator.
_FURTHER = re.compile(
    r"size=large|eps=2e-12|options=|invalid=(near|empty|0d|other)-"
    r"|values=(wide|extreme|subnormal|minus-zero|vast|minute|immense|slight|offset|staggered)"
    r"|values=(lowest|highest|brimming|level|whole|mostly-masked|beyond-doubles)"
    r"|values=(special|tails|last-nan|nan-row|infinite-row)|rank=high|tensors=many"
    r"|form=out-([xy]$|transposed)|dtype=(to-|mixed-(wider-first|int-last|half-kinds))"
    r"|^ops/(cross_entropy|max_pool2d|amax|max|topk)/.*values=masked"
)
# The third adds complex numbers.
_COMPLEX = re.compile(
    r"complex|^rules/CPLX-|^ops/(fft\.|linalg.eig/tracked)"
    r"|^ops/(_neg_view|adjoint|angle|conj|conj_physical|imag|i?stft|polar|real|resolve_conj"
    r"|resolve_neg|view_as_real)/"
)


def edition_of(case_id: str) -> int:
    if _COMPLEX.search(case_id):
        return 3
    own = _OWN_CASE.match(case_id)
    return 2 if own and (own[1] not in _OF_THE_FIRST or _FURTHER.search(case_id)) else 1


def parsed(words: list[str]) -> int:
    """Raises `ValueError`, with a message for the user."""
    if len(words) != 1 or not re.fullmatch("[1-9][0-9]{0,3}", words[0]):
        raise ValueError(f"an edition is one number, such as {LATEST}; a reason goes after a #")
    return int(words[0])
