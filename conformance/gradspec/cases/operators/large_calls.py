"""Calls beyond 32,768 elements, where kernels turn to vector loops, tiles, threads and split sums.

Lengths are odd, and lie just above or just below a power of two, so that the last block of any
size is a partial one: nearly empty, or nearly full.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gradspec.cases.operators.description import Call, Operand, call, indices, mask, tensor
from gradspec.cases.operators.options import has_operands, settings
from gradspec.cases.values.domains import POSITIVE, PROBABILITY, Domain
from refgrad.geometry import Shape
from refgrad.registry import Declaration

LONG, LONGER, HALF = 32_771, 98_301, 16_387
WIDE, TALL, TILES, ROWS = (3, HALF), (HALF, 3), (131, 255), (33, 1031)
_IMAGES: dict[int, list[Shape]] = {
    1: [(1, 2, HALF), (1025, 3, 11), (1, 1, 65_539)],
    2: [(1, 2, 129, 131), (259, 3, 7, 7), (1, 1027, 5, 7), (1, 1, 257, 259), (1, 1, 5, 8195)],
    3: [(1, 2, 17, 31, 33), (131, 3, 5, 5, 5), (1, 1, 33, 63, 33)],
}
_NEAR_ONE, _SMALL = Domain(0.99, 1.01), Domain(-0.04, 0.04)
# These would make a large call small, or its result far larger.
_SIZES = ("size", "scale_factor", "output_size", "n", "k", "repeats", "dtype")
# With this call, and this layout of its first operand.
Large = tuple[Call, str]

# For the first described call: the shapes of its leading operands, and arguments that change.
_Row = tuple[Any, ...]
_ROWS: dict[str, list[_Row]] = {}


def _add(operators: str, *rows: _Row | Call) -> None:
    for name in operators.split():
        _ROWS.setdefault(name, []).extend(e if isinstance(e, tuple) else (e,) for e in rows)


def _alike(count: int, *shapes: Shape) -> list[_Row]:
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
    call([Operand(TALL)] * 1 + [Operand(TALL)], 1),
)
_add("pad.reflect pad.replicate pad.circular", ((1, 2, HALF),), ((2049, 3, 7),))
_add("pad.replicate", call(tensor(1, 2, 3), (HALF, 3), mode="replicate"))
_add("pixel_shuffle channel_shuffle", ((1, 8, 65, 67),))
_add("pixel_unshuffle", ((1, 2, 130, 134),))
_add("expand broadcast_to", call(tensor(1, 3), TALL), call(tensor(3, 1), WIDE))
_add("unfold", call(tensor(LONG), 0, 3, 1))
_add("flatten getitem.basic diagonal", (TILES,))
_add("hstack vstack", (TILES, TILES))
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
_add("fft.ifft fft.fft2 fft.rfft2 fft.irfft2", (TILES,))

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
_add("cosine_embedding_loss", (WIDE, WIDE, (3,)))
_add("ctc_loss", call(tensor(259, 2, 67), _at((2, 67), 66), (259, 257), (67, 65), 66))
_add("triplet_margin_loss", *_alike(3, WIDE, TALL))

# Windows.
for _rank, _shapes in _IMAGES.items():
    _kinds = ("avg", "max", "adaptive_avg", "adaptive_max")
    _add(" ".join(f"{each}_pool{_rank}d" for each in _kinds), *_alike(1, *_shapes))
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


def large_calls(operator: Declaration, calls: list[Call]) -> Iterator[Large]:
    rows = _ROWS.get(operator.name)
    if rows is None and operator.family in ("elementwise", "activation", "compare", "loss"):
        yield from _of_each_element(operator, calls[0])
    for row in rows or ():
        yield (row[0] if isinstance(row[0], Call) else _changed(operator, calls[0], row)), ""
    if rows and operator.family in ("shape", "pool", "conv", "norm", "resample"):
        first = next(large_calls(operator, calls))[0]
        yield first, "channels-last" if len(first.operands[0].shape) == 4 else "transposed"


def without_optional_operands(operator: Declaration, large: Call) -> Call:
    """A kernel often has a path of its own for a call with no weight or bias."""
    defaults = Call(()).by_name(operator)
    for name, given in large.by_name(operator).items():
        if isinstance(given, Operand) and defaults[name] is None:
            large = large.with_argument(operator, name, None)
    return large


def with_each_option(operator: Declaration, calls: list[Call], large: Call) -> Iterator[Call]:
    """A kernel's path for large sizes may know of fewer options. A number gets one other value."""
    chosen = {
        (name, value if isinstance(value, str) or name in ("p", "ord") else None): value
        for name, value in settings(operator, calls)[::-1]
        if not (has_operands(value) or "dim" in name or name in _SIZES)
    }
    for (name, _), value in chosen.items():
        yield large.with_argument(operator, name, value)


def _changed(operator: Declaration, first: Call, row: _Row) -> Call:
    """A shape keeps the operand's other traits, and `None` keeps it whole."""
    operands, options = list(first.operands), row[-1] if isinstance(row[-1], dict) else {}
    for place, given in enumerate(row[: len(row) - isinstance(row[-1], dict)]):
        if given is not None:
            is_shape = isinstance(given, tuple)
            operands[place] = replace(operands[place], shape=given) if is_shape else given
    changed = first.with_operands(operands)
    for name, value in options.items():
        changed = changed.with_argument(operator, name, value)
    return changed


def _of_each_element(operator: Declaration, first: Call) -> Iterator[Large]:
    def shaped(*shapes: Shape) -> Call:
        pairs = enumerate(first.operands)
        return first.with_operands([replace(e, shape=shapes[min(at, 1)]) for at, e in pairs])

    if first.is_random or any(each.structure or each.indices for each in first.operands):
        return
    yield shaped((LONG,), (LONG,)), ""
    yield shaped(TILES, TILES), "transposed"
    if operator.family == "loss":
        yield shaped(TALL, TALL).but(kwargs=first.kwargs | {"reduction": "sum"}), ""
        for name in ("weight", "pos_weight") if "binary" in operator.name else ():
            if name in first.by_name(operator):
                yield shaped(TALL, TALL).with_argument(operator, name, Operand(TALL, POSITIVE)), ""
    elif len(first.operands) > 1:
        yield shaped(TALL, (3,)), ""
        yield shaped(WIDE, (3, 1)), ""
