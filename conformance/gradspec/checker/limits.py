"""How much work a check takes on, where the number of elements does not tell.

Work counts in elements that a step reads or writes. The other costs are scaled to about the same
time in a check, or the same memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any

from gradspec.cases.operators.description import Call
from gradspec.model.errors import UsageError
from gradspec.model.program import Ref, Step, leaves_of
from refgrad.geometry import Shape
from refgrad.registry import OPERATORS, Declaration

MOST_WORK = 50_000_000
# For an element of an intermediate, which the graph keeps with several more of its size.
_INTERMEDIATE = 10
# For a turn of a loop in Python.
_TURN = 500
_PRODUCTS_IN_ONE = 64
_STEPS_OF_A_CELL = 20
_IN_ROUNDS = ("cumprod", "logcumsumexp", "matrix_exp")
_BROADCAST_AND_REDUCE = (
    "dist", "l1_loss", "mse_loss", "smooth_l1_loss", "kl_div", "huber_loss", "margin_ranking_loss",
    "poisson_nll_loss", "pairwise_distance", "cosine_similarity", "vecdot",
)  # fmt: skip


class Budget:
    def __init__(self) -> None:
        self._spent: dict[str, int] = {}

    def spend(self, step: Step, operands: Mapping[str, Shape], results: Sequence[Shape]) -> None:
        for cause, work in work_of(step, operands, results):
            self._spent[cause] = self._spent.get(cause, 0) + work
        if sum(self._spent.values()) > MOST_WORK:
            raise UsageError(
                f"the work is more than that of reading {MOST_WORK:,} elements, which is the "
                f"limit; the largest part is {max(self._spent, key=self._spent.__getitem__)}, "
                "so use a smaller model or input"
            )


def work_of(
    step: Step, operands: Mapping[str, Shape], results: Sequence[Shape]
) -> Iterator[tuple[str, int]]:
    """Each cause of work, with its amount. `operands` has the shapes by name."""
    read = sum(map(math.prod, operands.values()))
    yield "the operands and results of all the steps", read + sum(map(math.prod, results))
    if len(results) > 1:  # Each is asked whether it shares memory with each other, and the input.
        yield (
            f"the many results of {step.op}",
            len(results) * (_INTERMEDIATE * len(results) + read // 16),
        )
    if results and (declared := OPERATORS.get(step.op)):
        given = Call(step.args, dict(step.kwargs)).by_name(declared)
        shapes = {key: operands[each.name] for key, each in given.items() if isinstance(each, Ref)}
        for cause, work in _inner_work(declared, given, shapes, results[0]):
            yield f"the {cause} of {step.op}", work
    if step.op in ("index_put", "setitem.advanced"):
        index = [operands[each.name] for each in leaves_of(step.args[1:2]) if isinstance(each, Ref)]
        added = _broadcast_size(*index) - _largest((), *index)
        yield f"the broadcast indices of {step.op}", _INTERMEDIATE * added


def _inner_work(
    declared: Declaration, given: Mapping[str, Any], shapes: Mapping[str, Shape], result: Shape
) -> Iterator[tuple[str, int]]:
    op, listed = declared.stem, list(shapes.values())
    if op.startswith("conv"):
        yield "products", _convolution(op, shapes["input"], shapes["weight"], result)
    elif declared.family == "pool" and "unpool" not in op:
        yield "windows", _pooling(op, given.get("kernel_size"), shapes["input"], result)
    elif op == "scaled_dot_product_attention":
        scores, products = (
            math.prod(result[:-1]) * shapes["key"][-2],
            shapes["key"][-1] + result[-1],
        )
        yield "scores", scores * (_INTERMEDIATE + products // _PRODUCTS_IN_ONE)
    elif op == "multilabel_margin_loss":
        classes = math.prod(listed[0][-1:])
        yield "pairs of classes", _INTERMEDIATE * math.prod(listed[0]) * classes
    elif op in _BROADCAST_AND_REDUCE:
        yield (
            "broadcast operands",
            _INTERMEDIATE * (_broadcast_size(*listed) - _largest(*listed, result)),
        )
    elif op in ("cdist", "pdist"):
        yield "differences of rows", _INTERMEDIATE * math.prod(result) * listed[0][-1]
    elif op == "bilinear":
        yield "partial products", _INTERMEDIATE * math.prod(result) * max(shapes["weight"][1:])
    elif declared.family == "recurrent" and len(result) == 3:
        sweeps = given["num_layers"] * (1 + given["bidirectional"])
        per_step = _STEPS_OF_A_CELL * _TURN + result[-1] ** 2
        steps = result[int(given["batch_first"])]
        yield "time steps", sweeps * (steps * per_step + _STEPS_OF_A_CELL * math.prod(result))
    elif declared.family == "resample" or op in _IN_ROUNDS:
        yield "intermediates", 2 * _INTERMEDIATE * _largest(*listed, result)
    elif op == "addbmm":
        yield "batch of products", _INTERMEDIATE * shapes["batch1"][0] * math.prod(result)
    elif op in ("householder_product", "ormqr", "geqrf"):
        yield "reflections", _INTERMEDIATE * min(listed[0][-2:]) * _largest(*listed)
    elif op == "matmul" and len(listed[1]) > 2:
        yield "broadcast matrices", _broadcast_matrices(listed)
    elif declared.family == "linalg" and listed and listed[0]:
        first, last = listed[0], listed[-1]
        size = _broadcast_matrices([first] if last == first[:-1] else [first, last])  # Or vectors.
        yield "products", size * (1 + listed[0][-1] // _PRODUCTS_IN_ONE)


def _convolution(op: str, input: Shape, weight: Shape, result: Shape) -> int:
    taps, windows = math.prod(weight[2:]), math.prod(input if "transpose" in op else result)
    # Each tap also passes over the result, which is most of the work where channels are few.
    return taps * (windows * (weight[1] + 4) // _PRODUCTS_IN_ONE + _TURN)


def _pooling(op: str, kernel_size: Any, input: Shape, result: Shape) -> int:
    rank, work = int(op[-2]), 0
    sizes = [each for each in leaves_of([kernel_size]) if isinstance(each, int)] * rank
    for dim in range(-rank, 0):
        adapted = input[dim] // max(result[dim], 1) + 1
        taps = sizes[dim] if sizes else adapted
        visits = taps * result[dim] * math.prod(input) // input[dim]
        work += visits // 4 + taps * _TURN if "max" in op else visits // 16
    return work


def _broadcast_matrices(shapes: Sequence[Shape]) -> int:
    """A matrix that a batch shares gets a gradient for each sample, before they are summed."""
    batch = _broadcast_size(*(each[:-2] for each in shapes))
    return 2 * batch * _largest(*(each[-2:] for each in shapes))


def _broadcast_size(*shapes: Shape) -> int:
    by_dim = zip_longest(*(each[::-1] for each in shapes), fillvalue=1)
    return math.prod(min(sizes) and max(sizes) for sizes in by_dim)


def _largest(*shapes: Shape) -> int:
    return max(map(math.prod, shapes))
