"""The values of a call's operands, under a case's choices of values, indices and dtype."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from gradspec.cases.builder import require
from gradspec.cases.operators.description import Indices, Operand
from gradspec.cases.values import complex_values, domains, edges, large, sweeps
from gradspec.model.arrays import Array, dtype_of_parts, name_of
from gradspec.model.generator import FEWEST_ELEMENTS
from gradspec.model.hashing import permutations

OTHER_MIXTURES = {
    "mixed-wider-first": ("float64", "float32"),
    "mixed-int-last": ("float32", "int64"),
    "mixed-half-kinds": ("float16", "bfloat16"),
}
# For each choice, the dtype of the first operand that takes the case's, and that of the others.
DTYPES = {
    **{
        name: (name, name)
        for name in ("float64", "float32", "float16", "bfloat16", "int64", "bool")
    },
    "mixed": ("float32", "float64"),
    "to-float16": ("float32", "float16"),
    "to-bfloat16": ("float32", "bfloat16"),
    "mixed-half": ("float16", "float32"),
    "mixed-int": ("int64", "float64"),
    **OTHER_MIXTURES,
    "complex128": ("complex128", "complex128"),
    "complex64": ("complex64", "complex64"),
    "real-complex": ("float64", "complex64"),
    "complex-real": ("complex128", "float64"),
}

# Integers that no double holds: in the first operand, or with `among` in all.
BEYOND_DOUBLES = "beyond-doubles"
_SCALING = (*edges.MAGNITUDES, *edges.OF_MATRICES)
# Added to small integers, it gives numbers that neither int32 nor float32 can hold.
_BEYOND_32_BITS = 2**40
# So many of them add up to more than 32 bits hold.
_LARGE_INTEGERS = 500_009

# Each choice, and the operands that it changes.
INDEX_CHOICES: dict[str, Callable[[Operand], bool]] = {
    "duplicates": lambda operand: operand.indices is not None,
    "negative": lambda operand: bool(operand.indices and operand.indices.may_be_negative),
    "int32": lambda operand: bool(operand.indices and operand.indices.may_be_int32),
    "all-true": lambda operand: operand.dtype == "bool",
    "all-false": lambda operand: operand.dtype == "bool",
}


def values_of(
    operands: Sequence[Operand], seed: str, choices: Mapping[str, str], numbers: Sequence[float]
) -> list[Array]:
    first, others = DTYPES[choices.get("dtype", "float64")]
    kind, arrays, position, any_changed = choices.get("values"), [], 0, False
    for number, operand in enumerate(operands):
        own_seed = f"{seed}/{number}"
        dtype = operand.dtype or (others if position else first)
        if "complex" in dtype and not operand.is_real:
            site = edges.Site(seed, position, operand.domain, dtype, numbers)
            plain = complex_values.ordinary(own_seed, operand)
            array = complex_values.changed(kind, plain, site, operand) if kind else plain
            arrays.append(np.asarray(array, dtype))
            position, any_changed = position + 1, any_changed or array.tobytes() != plain.tobytes()
            continue
        dtype = name_of(dtype_of_parts(dtype))
        if "size" in choices and math.prod(operand.shape) >= FEWEST_ELEMENTS:
            arrays.append(_generated(operand, own_seed, dtype, None if number else kind))
            any_changed = True
            continue
        array = _ordinary(operand, own_seed, choices)
        if "size" in choices or kind in complex_values.KINDS:
            pass  # That kind of values is for another operand.
        elif kind in sweeps.KINDS:
            array, any_changed = sweeps.swept(kind, own_seed, operand.domain, dtype, position), True
        elif kind == sweeps.SPECIAL:
            array, any_changed = sweeps.special(own_seed, position), True
        elif kind == BEYOND_DOUBLES:
            array = _cast(array, dtype, operand)
            if not operand.dtype and (not position or "among" in choices):
                array, any_changed = array + 2**55 + 1, True
        elif kind == "huge" and dtype == "int64" and not operand.dtype:
            array, any_changed = _cast(array, dtype, operand) + _BEYOND_32_BITS, True
        elif kind and not operand.dtype and (kind in _SCALING or not operand.structure):
            require("float" in dtype or kind in (*edges.ZEROS, "ties"))
            site = edges.Site(seed, position, operand.domain, dtype, numbers)
            ordinary, array = array, edges.changed(kind, array, site)
            any_changed |= not np.array_equal(ordinary, array)
        arrays.append(_cast(array, dtype, operand))
        position += not operand.dtype
    require(any_changed or not kind)
    return arrays


def _generated(operand: Operand, seed: str, dtype: str, kind: str | None) -> Array:
    if "float" in dtype:
        return large.floats(seed, operand.shape, dtype, operand.domain, operand.diagonal, kind)
    count = operand.indices.size if operand.indices else 2 if dtype == "bool" else _LARGE_INTEGERS
    return large.integers(seed, operand.shape, dtype, count)


def _ordinary(operand: Operand, seed: str, choices: Mapping[str, str]) -> Array:
    if operand.structure:
        return operand.structure.make(seed, operand.shape)
    if operand.indices:
        return _indices(operand, operand.indices, seed, choices)
    if operand.dtype != "bool":
        return domains.ordinary(seed, operand.shape, operand.domain)
    if choices.get("indices") in ("all-true", "all-false"):
        return np.full(operand.shape, choices["indices"] == "all-true")
    return domains.mask(seed, operand.shape)


def _cast(array: Array, dtype: str, operand: Operand) -> Array:
    if "float" in dtype:
        return array.astype(dtype)
    if array.dtype.kind != "f":
        return array
    if dtype == "bool":
        return np.asarray((array > 0) | (not operand.domain.has_zero))
    # Away from zero, so that a divisor stays one.
    return np.asarray(np.sign(array) * np.ceil(np.abs(array))).astype(dtype)


def _indices(operand: Operand, traits: Indices, seed: str, choices: Mapping[str, str]) -> Array:
    shape, choice = operand.shape, choices.get("indices")
    axes = [axis % len(shape) for axis in traits.axes or range(len(shape))] if shape else []
    outer = [size for axis, size in enumerate(shape) if axis not in axes]
    inner = [shape[axis] for axis in axes]
    require(traits.size or 0 in shape)
    shuffled = permutations(seed, (*outer, max(traits.size, 1)))
    rows = shuffled.take(np.arange(math.prod(inner)), -1, mode="wrap")
    if choice == "duplicates":
        require(rows.size and rows.shape[-1] > 1)
        rows[..., -1] = rows[..., 0]
    if choice == "negative" and traits.may_be_negative:
        rows[..., ::2] -= traits.size
    if choices.get("invalid", "").endswith("index-out-of-range"):
        rows[..., -1:] = traits.size
    if choices.get("invalid", "").endswith("index-below-range"):
        rows[..., -1] = -1 - traits.size * traits.may_be_negative
    rows = rows.astype("int32" if choice == "int32" and traits.may_be_int32 else "int64")
    return np.moveaxis(rows.reshape(outer + inner), range(len(outer), len(shape)), axes)
