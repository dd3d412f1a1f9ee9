"""Shapes beyond 32,768 elements, where kernels turn to vector loops, tiles, threads and split sums.

Lengths are odd, and lie just above or just below a power of two, so that the last block of any
size is a partial one: nearly empty, or nearly full.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gradspec.cases.operators.description import Call, Operand, call, indices, mask, tensor
from gradspec.cases.values.domains import PROBABILITY, Domain
from refgrad.geometry import Shape

LONG, LONGER, HALF = 32_771, 98_301, 16_387
WIDE, TALL, TILES, ROWS = (3, HALF), (HALF, 3), (131, 255), (33, 1031)
_IMAGES: dict[int, list[Shape]] = {
    1: [(1, 2, HALF), (1025, 3, 11), (1, 1, 65_539)],
    2: [(1, 2, 129, 131), (259, 3, 7, 7), (1, 1027, 5, 7), (1, 1, 257, 259), (1, 1, 5, 8195)],
    3: [(1, 2, 17, 31, 33), (131, 3, 5, 5, 5), (1, 1, 33, 63, 33)],
}
_POOLS = ("avg", "max", "adaptive_avg", "adaptive_max")
_NEAR_ONE, _SMALL = Domain(0.99, 1.01), Domain(-0.04, 0.04)

# For the first described call: the shapes of its leading operands, and arguments that change.
Row = tuple[Any, ...]
ROWS_OF: dict[str, list[Row]] = {}
# These are larger, and run in float32 alone.
FURTHER_ROWS_OF: dict[str, list[Row]] = {}


def _add(operators: str, *rows: Row | Call) -> None:
    for name in operators.split():
        ROWS_OF.setdefault(name, []).extend(_as_rows(rows))


def _further(operators: str, *rows: Row | Call) -> None:
    for name in operators.split():
        FURTHER_ROWS_OF.setdefault(name, []).extend(_as_rows(rows))


def _as_rows(rows: Iterable[Row | Call]) -> list[Row]:
    return [each if isinstance(each, tuple) else (each,) for each in rows]


def _alike(count: int, *shapes: Shape) -> list[Row]:
    return [(shape,) * count for shape in shapes]


def _at(count: int | Shape, size: int) -> Operand:
    return indices(count if isinstance(count, tuple) else (count,), size)


# Reductions: along rows, across them, of a long batch, of one long row, and of many columns.
_ALONG = [(WIDE, {"dim": -1}), (TALL, {"dim": 0}), (TALL, {"dim": -1}), ((LONGER,), {"dim": 0})]
_ALONG += [(WIDE, {"dim": 0})]
_add(
    "sum mean nansum nanmean amax amin aminmax all any argmax argmin logsumexp var std var_mean "
    "std_mean max min median nanmedian kthvalue topk norm linalg.vector_norm softmax log_softmax",
    *_ALONG,
)
_add("cumsum cummax cummin sort quantile softmin normalize diff trapezoid", *_ALONG[:3])
_add("logcumsumexp cumulative_trapezoid nanquantile mode", _ALONG[0])
_add("prod cumprod", *((Operand(shape, _NEAR_ONE), along) for shape, along in _ALONG[:2]))
_add("cumprod", (Operand(TILES, _NEAR_ONE), {"dim": -1}))
_add("max.all min.all median.all nanmedian.all linalg.norm", *_alike(1, (LONGER,), TILES))
_add("sum mean var", *(Call((Operand(each),)) for each in ((LONG,), TILES)))
_add("histc", *_alike(1, (LONG,), TILES))
_add("msort renorm", *_alike(1, WIDE, TALL))
_add("cov corrcoef gradient", (WIDE,))
_add("trace linalg.matrix_norm", (Operand(TILES),))
_add("dist", *_alike(2, (LONG,)))
_add("sum_to_size", call(Operand(TALL), (1, 3)), call(Operand(WIDE), (3, 1)))
_add("glu", ((2, 2 * HALF),), ((HALF, 6),))
_add("prelu", ((3, 3, 4099), (3,)), (TALL, (3,)), ((LONG,), (1,)))

_add("topk kthvalue", (WIDE, {"k": 4099}))
_add("softmax log_softmax cumsum max argmax", ((33, 31, 35), {"dim": 1}))
_add("sort cumsum cummax", *_ALONG[3:])
_add("sum var softmax log_softmax cumsum topk sort max normalize", (ROWS, {"dim": -1}))
_add("logcumsumexp", _ALONG[1])
_add("sum mean amax var logsumexp", ((33, 31, 35), {"dim": (0, 2)}), ((33, 31, 35), {"dim": 1}))

# Copies, and the views whose backward sums.
_add("zero_ zeros_like fill_ contiguous clone to fliplr flipud rot90 roll", (TILES,))
_add("flip tril triu tile repeat_interleave pad constant_pad_nd t_copy diag", (TILES,))
_add("repeat", call(tensor(3), (HALF,)), (TILES,))
_add("copy_", (TILES, TILES), (TALL, (3,)))
_add(
    "cat stack",
    call([Operand(TILES), Operand(TILES)]),
    call([Operand(TALL), Operand(TALL)], 1),
)
_add("pad.reflect pad.replicate pad.circular", ((1, 2, HALF),), ((2049, 3, 7),))
_add("pad.replicate", call(tensor(1, 2, 3), (HALF, 3), mode="replicate"))
_add("pixel_shuffle channel_shuffle", ((1, 8, 65, 67),))
_add("pixel_unshuffle", ((1, 2, 130, 134),))
_add("expand broadcast_to", call(tensor(1, 3), TALL), call(tensor(3, 1), WIDE))
_add("unfold", call(tensor(LONG), 0, 3, 1))
_add("flatten getitem.basic diagonal", (TILES,))
_add("hstack vstack dstack column_stack block_diag", (TILES, TILES))
_add("transpose t narrow select", (TILES,))
_add("permute permute_copy", ((33, 31, 35),))
_add("reshape", call(Operand(TILES), TILES[::-1]))
_add("split", call(Operand(WIDE), 4099, 1))
_add("chunk", (WIDE,))
_add("unbind", (WIDE,))
_add("select_scatter", (TILES, TILES[:1]))
_add("diagonal_scatter", (TILES, TILES[:1]))
_add("slice_scatter", (TILES, (131, 254)))
_add("setitem.basic", (TALL, (HALF - 1, 2)))
_add("flip roll tril triu repeat_interleave", (WIDE,), (TALL,))

# Indices: many repeats of a few, and a few of many.
for _size in (3, 65_539, 49_157):
    _add("index_select", call(tensor(_size, 3), 0, _at(HALF, _size)))
    _add("gather take_along_dim", (tensor(3, _size), _at(WIDE, _size)))
    _add("take", call(tensor(_size), _at(LONG, _size)))
    _add("index_add", call(tensor(_size, 3), 0, _at(HALF, _size), Operand(TALL)))
    _add("scatter_add", call(tensor(3, _size), 1, _at(WIDE, _size), Operand(WIDE)))
    _add("put", call(tensor(_size), _at(LONG, _size), tensor(LONG), accumulate=True))
    _add("index_put", call(tensor(_size, 3), (_at(HALF, _size),), Operand(TALL), accumulate=True))
    _add("getitem.advanced", call(tensor(_size, 3), (_at(HALF, _size),)))
    _add("embedding", call(_at(HALF, _size), tensor(_size, 3)))
for _reduce in ("sum", "mean", "amax"):
    _add("scatter_reduce", call(tensor(3, 5), 1, _at(WIDE, 5), Operand(WIDE), _reduce))
    _add("embedding_bag", call(_at(WIDE, 259), tensor(259, 3), mode=_reduce.removeprefix("a")))
for _reduce in ("mean", "amin"):
    _add("index_reduce", call(tensor(5, 3), 0, _at(HALF, 5), Operand(TALL), _reduce))
_add("embedding", call(_at(HALF, 3), tensor(3, 3), padding_idx=0, scale_grad_by_freq=True))
_add("embedding_bag", call(_at(TALL, 5), tensor(5, 3)))
_add(
    "embedding_bag",
    call(_at(WIDE, 259), tensor(259, 3), mode="sum", per_sample_weights=Operand(WIDE)),
)
_add("index_select", call(Operand(WIDE), 0, _at(3, 3)))
_add("index_copy index_add", call(tensor(5, HALF), 0, _at(3, 5), Operand(WIDE)))
_add("index_fill", call(tensor(5, HALF), 0, _at(3, 5), tensor()))
_add("scatter", call(tensor(TILES[1], 131), 1, _at((255, 1), 131), tensor(255, 1)))
_add("setitem.advanced", call(tensor(5, HALF), (_at(3, 5),), Operand(WIDE)))
_add("masked_select masked_fill", (TILES, mask(*TILES)), ((LONG,), mask(LONG)))
_add("masked_scatter", (TILES, mask(*TILES), TILES))
_add("nonzero", (TILES,))
_add("one_hot", call(_at(HALF, 3), num_classes=3), call(_at(3, HALF), num_classes=HALF))

# Products: tiles, a long sum and a long batch.
for _rows, _terms, _columns in [(129, 257, 131), (3, HALF, 2), (HALF, 3, 2)]:
    _left, _right = (_rows, _terms), (_terms, _columns)
    _add("mm matmul", (_left, _right))
    _add("addmm", ((_columns,), _left, _right))
    _add("linear", (_left, _right[::-1], (_columns,)))
    _add("mv", (_left, (_terms,)))
    _add("addmv", ((_rows,), _left, (_terms,)))
    _add("inner", (_left, _right[::-1]))
for _left3, _right3 in [((3, 65, 171), (3, 171, 67)), ((4099, 3, 3), (4099, 3, 2))]:
    _add("bmm matmul", (_left3, _right3))
    _add("baddbmm addbmm", (_right3[-1:], _left3, _right3))
    _add("einsum", (_left3, (_right3[0], _right3[2], _right3[1])))
_add("matmul", ((4099, 3, 3), (3, 2)))
_add("bmm", ((2, 3, 8195), (2, 8195, 2)))
_add("mm", ((2, 3), WIDE))
_add("linear", ((2, 3), TALL, (HALF,)), ((131, 127, 3), (2, 3), (2,)))
_add("dot vdot", *_alike(2, (LONG,), (LONGER,)))
_add("outer", ((131,), (255,)), ((3,), (HALF,)))
_add("addr", (TILES, (131,), (255,)))
_add("linalg.multi_dot", (WIDE, (HALF, 2), (2, 131)))
_add("kron", ((65, 127), (2, 3)))
_add("tensordot", ((3, 129, 127), (129, 127, 2)))
_add("linalg.cross", (TALL, TALL))
_add("bilinear", (TALL, (HALF, 2)))
_add("linalg.vecdot cosine_similarity pairwise_distance", *_alike(2, WIDE, TALL))
_add("cdist", (WIDE, (2, HALF)), ((131, 5), (255, 5)))
_add("pdist", (WIDE,), ((259, 3),))
for _asking, _asked in [((1, 2, 131, 16), (1, 2, 1025, 16)), ((1025, 2, 3, 8), (1025, 2, 5, 8))]:
    for _flag in ({}, {"is_causal": True}):
        _add("scaled_dot_product_attention", (_asking, _asked, _asked, _flag))
for _mask in (mask(35, 2051), tensor(1, 2, 35, 2051)):
    _add(
        "scaled_dot_product_attention",
        call(tensor(1, 2, 35, 8), tensor(1, 2, 2051, 8), tensor(1, 2, 2051, 8), _mask),
    )
for _length in (515, 1031):
    _add("scaled_dot_product_attention", (*[(1, 1, _length, 8)] * 3, {"is_causal": True}))
_add("scaled_dot_product_attention", ((1, 1, 35, 259), (1, 1, 131, 259), (1, 1, 131, 259)))
_add("scaled_dot_product_attention", ((1, 1, 3, 8), (1, 1, 8195, 8), (1, 1, 8195, 8)))

# Matrices near the identity, which are well conditioned: a large one, and a long batch.
for _matrix in (
    Operand((183, 183), _SMALL, diagonal=1),
    Operand((4099, 3, 3), Domain(-0.2, 0.2), diagonal=1),
):
    _add("linalg.inv linalg.det linalg.slogdet logdet linalg.matrix_power", (_matrix,))
    _add("linalg.solve linalg.solve_triangular", (_matrix, (*_matrix.shape[:-1], 2)))
    _add("linalg.qr linalg.lu_factor", (_matrix,))
_add("linalg.solve linalg.solve_triangular", (None, WIDE))
_add("cholesky_solve", (WIDE,))
_add("linalg.lu_solve", (None, None, WIDE))

_add("complex polar", *_alike(2, (LONG,)))
# A power of two, a prime, and a long batch.
_add("fft.fft fft.rfft fft.irfft", ((32_768,),), ((LONG,),), (TALL,))
_add("fft.ifft fft.fft2 fft.rfft2 fft.irfft2 fft.hfft fft.ihfft fft.fftshift", (TILES,))
_add("fft.fftn fft.ifftn fft.rfftn fft.irfftn", ((33, 31, 35),))
_add("stft", ((2, HALF),))

# Normalisations.
for _shape in (WIDE, TALL, TILES, ROWS):
    _add("layer_norm", call(Operand(_shape), _shape[1:], *(tensor(_shape[1]) for _ in "wb")))
    _add("rms_norm", call(Operand(_shape), _shape[1:], tensor(_shape[1])))
_add("batch_norm", ((3, 3, 65, 63),), (TALL,), ((3, 3, 4099), {"training": False}))
_add("batch_norm", ((3, 4099, 3), *[(4099,)] * 4))
_add("instance_norm", ((3, 4099, 3), (4099,), (4099,)))
_add("group_norm", ((2, 4, 65, 67),), ((2049, 4, 5),), ((2, 4098, 5), (4098,), (4098,)))
_add("instance_norm", ((2, 3, 67, 129),), ((2049, 3, 7),))
_add("local_response_norm", ((3, 129, 127),))

# Losses over classes.
for _shape in (WIDE, TALL, TILES):
    _add(
        "nll_loss cross_entropy multi_margin_loss", (_shape, _at(_shape[0], _shape[1]), _shape[1:])
    )
_add("nll_loss.2d cross_entropy", ((2, 3, 67, 129), _at((2, 67, 129), 3)))
_add("cross_entropy", (WIDE, _at(3, HALF), (HALF,), {"label_smoothing": 0.25}))
_add("cross_entropy", *(call(Operand(e), Operand(e, PROBABILITY)) for e in (WIDE, TALL)))
# The generator makes no signs, so these have one for each row.
_add("hinge_embedding_loss", (TILES, (131, 1)))
_add("margin_ranking_loss", (TILES, TILES, (131, 1)))
_add("cosine_embedding_loss", (WIDE, WIDE, (3,)))
_add("triplet_margin_loss", *_alike(3, WIDE, TALL))

# Windows.
for _rank, _shapes in _IMAGES.items():
    _add(" ".join(f"{each}_pool{_rank}d" for each in _POOLS), *_alike(1, *_shapes))
    for _image in _shapes:
        _window = (2,) * _rank
        _add(f"conv{_rank}d", (_image, (3, _image[1], *_window)))
        _add(f"conv_transpose{_rank}d", (_image, (_image[1], 3, *_window)))
for _rank, _shapes in _IMAGES.items():  # Long windows.
    _add(f"adaptive_avg_pool{_rank}d adaptive_max_pool{_rank}d", (_shapes[0], {"output_size": 1}))
    _side = (1031, 33, 11)[_rank - 1]
    _add(f"avg_pool{_rank}d max_pool{_rank}d", (_shapes[0], {"kernel_size": _side}))
_add("conv1d", ((1, 2, HALF), (3, 2, 67)), ((1, 131, 259), (67, 131, 3), (67,)))
_add("conv2d", ((1, 67, 23, 25), (35, 67, 3, 3), (35,)))
_add("conv2d max_pool2d avg_pool2d", (_IMAGES[2][0], {"stride": 2, "padding": 1}))
_add("conv2d.dilated unfold.im2col", (_IMAGES[2][0],))
_add("conv3d.dilated", (_IMAGES[3][0],))
_add("conv2d.depthwise", ((1, 3, 127, 129),), (_IMAGES[2][1],))
_add("fold", call(tensor(1, 4, 128 * 130), (129, 131), kernel_size=2))
for _mode in ("", ".area", ".linear", ".bicubic"):
    _add(f"interpolate{_mode}", ((1, 2, 67, 65), {"size": (129, 131)}), (_IMAGES[2][1],))
    _add(f"interpolate{_mode}", ((1, 1, 2, 3), {"size": TILES}))
for _mode in ("", ".linear"):
    _add(f"interpolate{_mode}", ((1, 1, 2, 4099), {"size": (3, 3 * 4099)}))
_add("grid_sample", ((1, 2, 3, 4), (1, 129, 131, 2)), (_IMAGES[2][0], (1, 17, 19, 2)))
_add("lstm", ((2, 4099, 2), (1, 4099, 3), (1, 4099, 3)))
_add("gru", ((2, 8195, 2), (1, 8195, 3)))
_add("lstm gru", ((259, 2, 2),))
_add("pad.reflect pad.replicate pad.circular", ((1, 1, 131, 255), {"pad": (1, 2, 2, 1)}))

# Each dimension in turn beyond 65,536, which is as far as 16 bits or a GPU's grid count. And two
# at once beyond 256 or 512, where both are tiled.
LONGEST, SQUARE, GRID = 65_539, (515, 517), (259, 263)
# The last is tall, and wider than a vector register.
_FLAT, _THIN, _COLUMNS = (2, LONGEST), (LONGEST, 2), (4099, 35)
_further(
    "sum mean nansum amax amin argmax logsumexp var std max min median kthvalue topk sort "
    "norm linalg.vector_norm softmax log_softmax cumsum cummax cummin logcumsumexp normalize",
    *((shape, {"dim": dim}) for shape in (_THIN, GRID) for dim in (0, -1)),
    (_FLAT, {"dim": 0}),
    (_COLUMNS, {"dim": 0}),
)
_further("softmax log_softmax logcumsumexp cummax cummin normalize", (_FLAT, {"dim": -1}))
_further("prod cumprod", *((Operand(GRID, _NEAR_ONE), {"dim": dim}) for dim in (0, -1)))
_further("sum mean", call(tensor(2**20 + 3)))
_further("flip tril triu roll contiguous clone to pad diag trace nonzero", (SQUARE,))
_further("flip tril triu roll", (_FLAT,), (_THIN,), ((LONGEST, 2, 2),))
_further("pad constant_pad_nd contiguous clone tile repeat_interleave t_copy", (_FLAT,), (_THIN,))
_further("pad.reflect pad.replicate pad.circular", ((1, *_FLAT),))
_further("diag diag_embed", ((515,),))
_further("copy_", (SQUARE, SQUARE))
_further("masked_select masked_fill", (GRID, mask(*GRID)))
_further("masked_scatter", (GRID, mask(*GRID), GRID))
for _shape in (_FLAT, _THIN, GRID, _COLUMNS):
    _further("cat stack", *(call([Operand(_shape), Operand(_shape)], dim) for dim in (0, 1)))
    _further("layer_norm", call(Operand(_shape), _shape[1:], *(tensor(_shape[1]) for _ in "wb")))
    _further("rms_norm", call(Operand(_shape), _shape[1:], tensor(_shape[1])))
    _further("nll_loss cross_entropy", (_shape, _at(_shape[0], _shape[1]), _shape[1:]))
    _further("gather", (_shape, _at(_shape, _shape[1])))
    _further("scatter_add", call(Operand(_shape), 0, _at(_shape, _shape[0]), Operand(_shape)))
    _further("index_add", call(Operand(_shape), 0, _at(_shape[0], _shape[0]), Operand(_shape)))
    _further("index_select", *(call(Operand(_shape), d, _at(e, e)) for d, e in enumerate(_shape)))
    _further("embedding", call(_at(_shape[0], _shape[0]), Operand(_shape)))
    _further("embedding_bag", call(_at((_shape[0], 2), _shape[0]), Operand(_shape)))
    _further("cosine_similarity pairwise_distance", (_shape, _shape))
for _rows, _terms, _columns in [(515, 517, 519), (LONGEST, 2, 2), (2, LONGEST, 2), (2, 2, LONGEST)]:
    _left, _right = (_rows, _terms), (_terms, _columns)
    _further("mm matmul", (_left, _right))
    _further("addmm", ((_columns,), _left, _right))
    _further("linear", (_left, _right[::-1], (_columns,)))
    _further("mv", (_left, (_terms,)))
for _left3 in [(LONGEST, 2, 2), (2, 259, 259)]:
    _further("bmm matmul", (_left3, _left3))
    _further("baddbmm", (_left3[-1:], _left3, _left3))
_further("ctc_loss", call(tensor(131, 2, 131), _at((2, 35), 130), (131, 129), (35, 33), 130))
_further("outer", ((515,), (517,)))
_further("cdist", ((515, 3), (517, 3)), ((35, 259), (37, 259)))
_further(
    "scaled_dot_product_attention",
    *_alike(3, (1, 1, 1031, 4), (3, 67, 35, 8)),
    ((1, 1, 4099, 4), (1, 1, 35, 4), (1, 1, 35, 4)),
)
_further("linalg.inv linalg.det", (Operand((LONGEST, 2, 2), _SMALL, diagonal=1),))
# Without a large diagonal, most rows are swapped.
_SWAPPED = Operand((17, 45, 45), Domain(-0.5, 0.5))
_further("linalg.det linalg.slogdet linalg.inv linalg.lu_factor", (_SWAPPED,))
_further("linalg.solve", (_SWAPPED, (17, 45, 2)))
for _matrices in [(259, 259), (4099, 3, 3)]:
    _further(
        "linalg.cholesky linalg.eigvalsh cholesky_inverse",
        (Operand(_matrices, _SMALL, diagonal=2, may_be_tracked=False),),
    )
_further("linalg.svd", (Operand((515, 67), may_be_tracked=False),))
_further("linalg.lstsq", (Operand((1031, 33)), (1031, 2)))
_further("linalg.lu", (Operand((183, 183), _SMALL, diagonal=1),))
_further("linalg.svdvals linalg.pinv", (Operand((1031, 33)),))
_further("matrix_exp", (Operand((183, 183), _SMALL),), (Operand((4099, 3, 3)),))
_further("linalg.qr", (Operand((515, 67)),))
_PLANES: dict[int, list[Shape]] = {
    1: [(*GRID, 3)],
    2: [(*GRID, 2, 3), (1, 1, 8195, 5), (1, 1, *SQUARE)],
    3: [(35, 37, 3, 3, 3), (1, 1, 4099, 3, 3), (1, 1, 3, 3, 4099)],
}
for _rank, _shapes in _PLANES.items():
    _further(" ".join(f"{each}_pool{_rank}d" for each in _POOLS), *_alike(1, *_shapes))
for _mode in ("", ".area", ".linear", ".bicubic"):
    _further(
        f"interpolate{_mode}",
        ((*GRID, 1, 2), {"size": (2, 3)}),
        ((1, 1, 131, 133), {"size": SQUARE}),
        ((1, 1, *SQUARE), {"size": (131, 133)}),
        ((1, 1, 4099, 2), {"size": (3 * 4099, 3)}),
    )
_further("pad.reflect pad.replicate", ((*GRID, 3),), ((1, 1, *SQUARE), {"pad": (1, 2, 2, 1)}))
_further("grid_sample", ((1, 1, *GRID), (1, *GRID, 2)), ((35, 259, 2, 3), (35, 2, 3, 2)))
for _image, _filters in [
    ((1, 1, 8195, 5), (2, 1, 3, 3)),
    ((1, 1, *SQUARE), (1, 1, 3, 3)),
    ((4099, 2, 3, 4), (2, 2, 2, 2)),
    ((1, 259, 5, 7), (263, 259, 3, 3)),
    ((1, 259, 13, 11), (263, 259, 1, 1)),
    ((1, 2, 131, 133), (2, 2, 17, 17)),
]:
    _further("conv2d", (_image, _filters, _filters[:1]))
    _further("conv_transpose2d", (_image, (_image[1], _filters[0], *_filters[2:]), _filters[:1]))
_further("conv1d", ((1, 1, HALF), (2, 1, 259), (2,)), ((LONGEST, 1, 3), (2, 1, 2), (2,)))
_further("batch_norm", ((2, 3, *GRID),), ((LONGEST, 3),), ((*GRID, 2), *[GRID[1:]] * 4))
_further("group_norm", ((1, 4, *GRID),), ((LONG, 4, 2),))
_further("instance_norm", ((1, 3, *GRID),), ((*GRID, 3), GRID[1:], GRID[1:]))
