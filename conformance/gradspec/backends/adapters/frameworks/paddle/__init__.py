"""PaddlePaddle in dynamic mode. `paddle.compat` serves where it has PyTorch's form of a call."""

from __future__ import annotations

from gradspec.backends.adapters.declaration import Framework
from gradspec.backends.adapters.frameworks.paddle import (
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
from gradspec.model.program import DTYPES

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


ADAPTER = Framework(
    setup="""\
import paddle
import paddle.compat.nn.functional as compat_F
import paddle.nn.functional as F
paddle.disable_signal_handler()  # It can hang once memory is corrupt.
def to_numpy(tensor):
    return (tensor.astype("float32") if tensor.dtype == paddle.bfloat16 else tensor).numpy()
def grad(outputs, inputs, cotangents, create_graph=False):
    pairs = [(y, v) for y, v in zip(outputs, cotangents) if y is not None and not y.stop_gradient]
    if not pairs:
        return [None] * len(inputs)
    # The clones are distinct even where two outputs are one tensor, which Paddle would refuse.
    outputs, cotangents = [y.clone() for y, _ in pairs], [v for _, v in pairs]
    with paddle.enable_grad():  # An error in backward can leave recording off.
        return paddle.grad(
            outputs, inputs, cotangents, create_graph=create_graph, allow_unused=True
        )
""",
    version="paddle.__version__",
    dtypes={name: f"paddle.{name}" for name in (*DTYPES, "int32")},
    tensor="paddle.to_tensor({array}, {dtype})",
    to_numpy="to_numpy({tensor})",
    dtype_name="{tensor}.dtype.name.lower()",
    track="{tensor}.stop_gradient = False",
    no_grad="paddle.no_grad()",
    seed="paddle.seed({seed})",
    vjp="grad({function}({inputs}), [{inputs}], {cotangents}, create_graph={create_graph})",
    order=2,
    complex_gradients="pytorch",
    # Paddle says of each that its gradient has no gradient.
    once_differentiable="""
        asin atan atan2 ceil cosh erf erfinv floor frac lerp lgamma log1p reciprocal remainder round
        sinh tan trunc dropout gelu hardshrink hardtanh layer_norm log_softmax logsigmoid prelu
        rrelu softmax softshrink threshold addmm baddbmm dot linalg.cross mv
        scaled_dot_product_attention amax amin cumsum dist kthvalue max.all median median.all
        min.all mode norm prod sort sum_to_size topk trace as_strided diagonal expand_as flatten
        narrow unfold setitem.basic copy_ diag diagonal_scatter fill_ select_scatter slice_scatter
        tril triu zero_ geometric_ log_normal_ normal_ uniform_ embedding masked_scatter scatter
        adaptive_max_pool2d avg_pool3d conv2d.depthwise conv_transpose2d conv_transpose3d max_pool2d
        max_pool3d max_unpool2d max_unpool3d binary_cross_entropy cross_entropy kl_div
        multi_margin_loss multilabel_margin_loss nll_loss nll_loss.2d smooth_l1_loss
        cholesky_inverse cholesky_solve linalg.cholesky linalg.eigh linalg.inv linalg.lu_factor
        linalg.lu_solve linalg.qr linalg.solve linalg.solve_triangular linalg.svd
        acosh adaptive_avg_pool3d adaptive_max_pool1d adaptive_max_pool3d aminmax asinh atanh
        bilinear binary_cross_entropy_with_logits broadcast_tensors cartesian_prod cdist
        channel_shuffle combinations conv_transpose1d copysign corrcoef cummax cummin cumprod
        cumulative_trapezoid diagflat diagonal_copy digamma einsum exp2 expm1 fmax fmin fold
        grid_sample group_norm hardsigmoid hardswish huber_loss i0 interpolate interpolate.bicubic
        interpolate.linear kron ldexp linalg.cond linalg.det linalg.diagonal linalg.eigvalsh
        linalg.matrix_norm linalg.matrix_power linalg.multi_dot linalg.norm linalg.pinv
        linalg.slogdet linalg.svdvals linalg.vander linalg.vector_norm log10 log2 logaddexp
        logcumsumexp logdet logit logsumexp lu_unpack margin_ranking_loss matrix_exp max_pool1d
        max_unpool1d meshgrid mish msort multilabel_soft_margin_loss mvlgamma nanmedian
        nanmedian.all nanquantile normalize pairwise_distance pdist pixel_shuffle pixel_unshuffle
        polygamma quantile ravel relu6 renorm roll scatter_reduce selu softmin softsign special.i0e
        special.i1 special.i1e take tanhshrink triplet_margin_loss triplet_margin_with_distance_loss
        unfold.im2col unfold_copy upsample_bilinear upsample_nearest vdot
        angle complex imag polar real istft stft fft.fftshift fft.ifftshift fft.fft fft.fft2
        fft.fftn fft.ifft fft.ifft2 fft.ifftn fft.rfft fft.rfft2 fft.rfftn fft.irfft fft.irfft2
        fft.irfftn fft.hfft fft.hfft2 fft.hfftn fft.ihfft fft.ihfft2 fft.ihfftn
    """,
    # `expand`, `split`, `chunk` and `conj` copy.
    mutable_views=(
        "getitem.basic select narrow diagonal t transpose permute movedim squeeze unsqueeze view "
        "view_as reshape flatten unflatten unfold as_strided unbind detach contiguous to "
        "reshape_as ravel linalg.diagonal real imag view_as_real view_as_complex"
    ),
    version_check="has been modified by an inplace operation",
    symbols="+ - * / % ** @ == != < <= > >=",
    lacks=(
        r"^NotImplementedError|\(Unimplemented\)|kernel .* is not registered"
        # Second derivatives that are missing for some calls only.
        r"|doesn't have any grad op|_double_grad only support|`is_test = True` CANNOT be used"
    ),
    # A null pointer comes as a `ValueError` too.
    refuses=(
        r"^(TypeError|ValueError|AssertionError)(?!.*null)|^IndexError: \(OutOfRange\)"
        r"|cannot reshape tensor of 0 elements"
    ),
    operators={names: each for family in _FAMILIES for names, each in family.OPERATORS.items()},
    differences=[each for family in _FAMILIES for each in family.DIFFERENCES],
)
