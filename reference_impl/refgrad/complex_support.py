"""Which operators take complex operands (CPLX-6)."""

from __future__ import annotations

from enum import Enum


class Support(Enum):
    FULL = "yes"
    # The call may be refused if it is recorded.
    VALUES = "values"
    # PyTorch has none, although the function may have a meaning there.
    NONE = ""
    # It orders or rounds its operands, and must refuse.
    REFUSED = "no"


_FULL_FAMILIES = ("blas", "complex", "conv", "fft", "fill", "index", "linalg", "shape", "view")
_EXCEPTIONS = {
    Support.FULL: """
        abs acos acosh add addcdiv addcmul asin asinh atan atanh cos cosh div exp exp2 expm1
        float_power ldexp lerp log log10 log1p log2 logaddexp mul neg positive pow reciprocal rsqrt
        rsub sgn sigmoid sin sinc sinh sqrt square sub tan tanh where
        eq ne isfinite isinf isnan logical_and logical_not logical_or logical_xor
        all any corrcoef cov cumprod cumsum cumulative_trapezoid diff dist gradient logcumsumexp
        linalg.matrix_norm linalg.norm linalg.vector_norm logsumexp mean norm prod std std_mean sum
        sum_to_size trace trapezoid var var_mean
        normalize renorm rms_norm softsign tanhshrink dropout alpha_dropout feature_alpha_dropout
        l1_loss triplet_margin_loss triplet_margin_with_distance_loss gru lstm
        normal_ uniform_""",
    Support.VALUES: "bilinear embedding geqrf index_reduce nan_to_num select_scatter silu "
    "slice_scatter",
    Support.NONE: "cdist cosine_similarity embedding_bag pdist pstrf scaled_dot_product_attention "
    "scatter_reduce",
    Support.REFUSED: """
        lt le gt ge maximum minimum fmax fmin clamp sign copysign ceil floor trunc round frac
        floor_divide fmod remainder relu relu6 hardtanh threshold amax amin aminmax argmax argmin
        max min max.all min.all cummax cummin sort msort topk kthvalue median median.all mode
        quantile max_pool1d max_pool2d max_pool3d complex polar view_as_complex
        fft.rfft fft.rfft2 fft.rfftn fft.ihfft fft.ihfft2 fft.ihfftn""",
}
_BY_NAME = {name: support for support, names in _EXCEPTIONS.items() for name in names.split()}


def support_of(name: str, family: str | None) -> Support:
    """A helper, which has no family, takes what it is given."""
    usual = Support.FULL if family is None or family in _FULL_FAMILIES else Support.NONE
    return _BY_NAME.get(name, usual)
