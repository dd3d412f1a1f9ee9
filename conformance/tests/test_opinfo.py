"""The reference against PyTorch's own lists of operators and calls, which nobody here chose."""

import pytest
import torch

from refgrad.registry import OPERATORS

DISAGREEING = {
    # PyTorch's gradient is wrong, and listed as a known failure.
    "as_strided_scatter", "cholesky_inverse", "cholesky_solve", "nn.functional.ctc_loss",
    # They draw random numbers.
    "nn.functional.dropout", "nn.functional.rrelu", "nn.functional.scaled_dot_product_attention",
    "nn.functional.dropout2d", "nn.functional.dropout3d", "nn.functional.alpha_dropout",
    "nn.functional.feature_alpha_dropout", "nn.functional.fractional_max_pool2d",
    "nn.functional.fractional_max_pool3d",
    # A sample has what cannot cross between the two: a module, or a result that NumPy lacks.
    "nn.functional.triplet_margin_with_distance_loss", "bfloat16", "to_sparse",
    # A variant is a wrapper of OpInfo's own, and not the operator.
    "linalg.lstsq", "linalg.pinv",
    # PyTorch sums float32 weights in float32, and takes an empty vector for a batch of channels.
    "cov", "nn.functional.batch_norm",
}  # fmt: skip
DISAGREEING_IF_COMPLEX = {
    # PyTorch's gradient is not Hermitian, and the imaginary part is open by whole turns.
    "linalg.cholesky", "linalg.cholesky_ex", "logcumsumexp",
}  # fmt: skip
# The row whose cases reach an operator of Core ATen that has no row of its name.
REACHED_BY = {
    "_adaptive_avg_pool2d": "adaptive_avg_pool2d", "_adaptive_avg_pool3d": "adaptive_avg_pool3d",
    "_cdist_forward": "cdist", "_pdist_forward": "pdist", "_embedding_bag": "embedding_bag",
    "_log_softmax": "log_softmax", "_softmax": "softmax", "_to_copy": "to", "col2im": "fold",
    "alias": "getitem.basic", "slice": "getitem.basic", "index": "getitem.advanced",
    "convolution": "conv2d", "_fft_r2c": "fft.rfftn", "_fft_c2r": "fft.irfftn",
    "_native_batch_norm_legit": "batch_norm", "_native_batch_norm_legit_no_training": "batch_norm",
    "native_group_norm": "group_norm", "grid_sampler_2d": "grid_sample", "resize_": "resize_",
    "max_pool2d_with_indices": "max_pool2d", "max_pool3d_with_indices": "max_pool3d",
    "upsample_bilinear2d": "interpolate.linear", "upsample_nearest2d": "interpolate",
    **{f"reflection_pad{rank}d": "pad.reflect" for rank in (1, 2, 3)},
    **{f"replication_pad{rank}d": "pad.replicate" for rank in (1, 2, 3)},
}  # fmt: skip
WITHOUT_A_GRADIENT = ("sym_", "empty", "full", "rand", "arange", "scalar_tensor", "_local_scalar")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("dtype", "least"), [(torch.float64, 370), (torch.complex128, 220)])
def test_the_reference_agrees_with_the_samples(dtype, least):
    import opinfo  # It takes seconds.

    found = {}
    for name, variants in opinfo.differentiable(dtype).items():
        if opinfo.counterpart(name):
            try:
                found[name] = opinfo.disagreement(variants, dtype)
            except (RuntimeError, TypeError) as error:
                found[name] = repr(error)
    listed = DISAGREEING | (DISAGREEING_IF_COMPLEX if dtype.is_complex else set())
    assert {name: why for name, why in found.items() if why and name not in listed} == {}
    assert sum(not why for why in found.values()) >= least


@pytest.mark.slow
@pytest.mark.parametrize("changed", ["function", "derivatives"])
def test_a_wrong_reference_disagrees(monkeypatch, changed):
    import opinfo

    wrong = {"function": lambda input: input, "derivatives": {"input": lambda grad, ctx: grad}}
    monkeypatch.setattr(OPERATORS["asinh"].operator, changed, wrong[changed])
    why = opinfo.disagreement(opinfo.differentiable()["asinh"])
    assert why.startswith("the results" if changed == "function" else "the gradients")


def test_every_differentiable_operator_of_core_aten_has_a_row():
    core = set()
    for each in torch._C._dispatch_get_all_op_names():
        namespace, _, full_name = each.partition("::")
        name, _, overload = full_name.partition(".")
        found = getattr(getattr(torch.ops.aten, name, None), overload or "default", None)
        if namespace == "aten" and found and torch.Tag.core in found.tags:
            core.add(name)
    missing = core - {each.stem for each in OPERATORS.values()} - REACHED_BY.keys()
    # The cases of an operator reach its backward too.
    missing = {e for e in missing if not (e.startswith(WITHOUT_A_GRADIENT) or "_backward" in e)}
    assert missing == set()
    assert OPERATORS.keys() >= set(REACHED_BY.values())
