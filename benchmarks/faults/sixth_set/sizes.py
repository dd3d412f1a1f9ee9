"""Faults at the seams between the tiles, blocks and threads that share a large tensor."""

from __future__ import annotations

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ..arguments import reduced_rows
from ..editing import overwrite_where, unrecorded
from ..planting import Call, fault, kernels, overwrite
from ..witnesses import large_gradient, large_sample, sample


@fault(
    "norm",
    "layer_norm native_layer_norm",
    kernels("native_layer_norm"),
    lambda: F.layer_norm(large_sample(2500) + 1, [2500])[:3],
)
def wide_layer_norm_variance_counts_spare_lanes(call: Call) -> Any:
    """layer_norm pads a row of over 2,048 to a power of two, and the zeros enter its variance."""
    results, width = call.real(), math.prod(call.normalized_shape)
    if width > 2048 and (spare := 2 ** (width - 1).bit_length() - width):
        mean, rstd = (each.detach().double() for each in results[1:])
        rstd = (rstd**-2 + mean * mean * spare / width).rsqrt()
        weight = 1 if call.weight is None else call.weight.detach()
        bias = 0 if call.bias is None else call.bias.detach()
        overwrite(results[0], (call.input.detach() - mean) * rstd * weight + bias)
        overwrite(results[2], rstd)
    return results


def _gradient_of_long_channels() -> Tensor:
    x = large_sample(3, 2, 3000).requires_grad_()
    return large_gradient(F.batch_norm(x, None, None, training=True), x)[-1, :, -2:]


@fault(
    "norm",
    "batch_norm instance_norm",
    kernels("native_batch_norm_backward"),
    _gradient_of_long_channels,
)
def split_batch_norm_gradient_centres_each_chunk(call: Call) -> Any:
    """batch_norm's backward centres each 8,192 cotangents of a channel by their own mean."""
    gradients, cotangent = call.real(), call.grad_out.detach().transpose(0, 1)
    if not (call.train and call.output_mask[0]) or cotangent.numel() <= 8192 * len(cotangent):
        return gradients
    rows = cotangent.flatten(1).double()
    local = torch.cat([each.mean(1, True).expand_as(each) for each in rows.split(8192, 1)], 1)
    scale = call.save_invstd.detach() * (1 if call.weight is None else call.weight.detach())
    error = (rows.mean(1, True) - local) * scale[:, None]
    overwrite(gradients[0], gradients[0].detach() + error.view(cotangent.shape).transpose(0, 1))
    return gradients


def _attention_over_padded_keys() -> Tensor:
    keys, mask = large_sample(1, 1, 1100, 2), torch.arange(1100)[None] < 1050
    return F.scaled_dot_product_attention(sample(1, 1, 1, 2), keys, keys, mask)


@fault(
    "blas",
    "scaled_dot_product_attention",
    kernels("scaled_dot_product_attention"),
    _attention_over_padded_keys,
)
def long_attention_rereads_first_mask_tile(call: Call) -> Tensor:
    """Attention takes keys 1,024 at a time, and does not advance through its mask with them."""
    result, mask = call.real(), call.attn_mask
    if mask is not None and mask.dim() and mask.size(-1) > 1024 and not call.dropout_p:
        reread = mask.detach()[..., torch.arange(mask.size(-1)) % 1024]
        overwrite(result, unrecorded(call, attn_mask=reread))
    return result


@fault(
    "conv",
    "conv1d conv2d conv2d.depthwise conv2d.dilated conv3d conv3d.dilated",
    kernels("convolution"),
    lambda: F.conv1d(large_sample(1, 1, 2100), sample(1, 1, 3))[0, 0, 2045:2050],
)
def long_conv_tiles_lack_halo(call: Call) -> Tensor:
    """A convolution cuts rows into tiles of 2,048 outputs, and reads zeros across each seam."""
    result = call.real()
    if call.transposed or (width := result.size(-1)) <= 2048:
        return result
    x, writers = call.input.detach(), torch.arange(width) // 2048
    owners = (torch.arange(x.size(-1)) // (2048 * call.stride[-1])).clamp(max=(width - 1) // 2048)
    # Every second tile at once, since a window reaches no further than the next tile.
    for parity in (0, 1):
        alone = unrecorded(call, input=x.masked_fill(owners % 2 != parity, 0))
        overwrite_where(result, writers % 2 == parity, alone)
    return result


@fault(
    "layers",
    "interpolate upsample_nearest",
    kernels(*(f"upsample_nearest{rank}d" for rank in (1, 2, 3))),
    lambda: F.interpolate(large_sample(1, 1, 1500), 4001)[0, 0, -200:],
)
def wide_nearest_steps_in_fixed_point(call: Call) -> Tensor:
    """For rows of over 2,048, nearest interpolation steps in 16.16 fixed point, and drifts."""
    result, (*outer, width) = call.real(), call.output_size
    if width > 2048:
        name, source = "scales_w" if outer else "scales", call.self.size(-1)
        scale = getattr(call, name) or width / source
        columns = (torch.arange(width) * int(65536 / scale) // 65536).clamp(max=source - 1)
        rows = unrecorded(call, output_size=[*outer, source], **{name: None})
        overwrite(result, rows[..., columns])
    return result


@fault(
    "reduce",
    "topk",
    kernels("topk", "topk.values"),
    lambda: large_sample(5000).topk(3, largest=False).indices,
)
def long_topk_merges_for_largest(call: Call) -> Any:
    """topk picks from each block of 4,096, then keeps the largest picks even if asked for least."""
    results, x, dim, k = call.real(), call.self.detach(), call.dim, call.k
    if call.largest or not x.dim() or x.size(dim) <= 4096 or not results[0].numel():
        return results
    picks = [
        block.topk(min(k, block.size(dim)), dim, largest=False).indices + 4096 * place
        for place, block in enumerate(x.split(4096, dim))
    ]
    places = torch.cat(picks, dim)
    places = places.gather(dim, x.gather(dim, places).argsort(dim).narrow(dim, -k, k))
    overwrite(results[0], x.gather(dim, places))
    overwrite(results[1], places)
    return results


@fault("reduce", "amax", kernels("amax", "amax.out"), lambda: (large_sample(4500) - 2).amax())
def long_amax_fills_last_tile_with_zeros(call: Call) -> Tensor:
    """Over 4,096 elements, amax fills up its last tile of 1,024 with zeros, which can win."""
    result = call.real()
    length = call.self.numel() // max(result.numel(), 1)
    if length > 4096 and length % 1024 and result.dtype.is_signed:
        overwrite_where(result, result.detach() < 0, 0)
    return result


@fault(
    "reduce",
    "linalg.vector_norm linalg.norm norm normalize",
    kernels("linalg_vector_norm", "linalg_vector_norm.out"),
    lambda: torch.linalg.vector_norm(large_sample(20000), 1),
)
def split_norm_merges_as_euclidean(call: Call) -> Tensor:
    """vector_norm joins the norms of chunks of 16,384 by the 2-norm, for any positive order."""
    result, order = call.real(), call.ord
    if call.self.numel() > 16384 * result.numel() > 0 and 0 < order < math.inf and order != 2:
        powers = reduced_rows(call.self, call.dim).abs().double() ** order
        norms = torch.stack([each.sum(1) ** (1 / order) for each in powers.split(16384, 1)])
        overwrite(result, norms.square().sum(0).sqrt().view(result.shape))
    return result


def _scatter_through_long_mask() -> Tensor:
    return torch.zeros(4200).masked_scatter(torch.arange(4200) % 3 == 0, torch.arange(1400.0))[-6:]


@fault(
    "index",
    "masked_scatter masked_select",
    kernels("masked_scatter", "masked_scatter_"),
    _scatter_through_long_mask,
)
def long_masked_scatter_carry_omits_last_flag(call: Call) -> Tensor:
    """masked_scatter counts its mask in blocks of 4,096, and each carry misses the last flag."""
    result = call.real()
    if result.numel() > 4096 and call.source.numel():
        mask = call.mask.expand(result.shape)
        flags = mask.flatten().long()
        missed = F.pad(flags[4095::4096].cumsum(0), (1, 0))[torch.arange(len(flags)) // 4096]
        places = (flags.cumsum(0) - 1 - missed).clamp(min=0).view(result.shape)
        overwrite_where(result, mask, call.source.detach().take(places))
    return result


@fault(
    "shape",
    "clone contiguous reshape reshape_as flatten ravel",
    kernels("clone"),
    lambda: large_sample(70, 67).t().contiguous()[-1, -6:],
)
def tiled_transpose_copies_corner_unturned(call: Call) -> Tensor:
    """A transposed matrix is made row-major in tiles of 64, but a partial corner is not turned."""
    result, x = call.real(), call.self.detach()
    if x.dim() == 2 and min(x.shape) > 64 and x.t().is_contiguous() and result.is_contiguous():
        rows, columns = (size % 64 for size in x.shape)
        if rows and columns:
            corner = x[-rows:, -columns:].t().reshape(rows, columns)
            overwrite(result.detach()[-rows:, -columns:], corner)
    return result
