"""Which tensors have strides that a program may depend on. Those of computed results are open."""

from __future__ import annotations

from collections.abc import Mapping

from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.model.program import Step
from refgrad.tensors import Tensor


def reads_strides(step: Step) -> bool:
    described = DESCRIPTIONS.get(step.op)
    has_format = step.op == "to" and "memory_format" in step.kwargs
    return has_format or bool(described and described.reads_strides)


def open_results(step: Step, tensors: Mapping[str, Tensor], already: set[str]) -> set[str]:
    """The results of a step that has run whose strides are unspecified, given those that are."""
    if step.strides or not step.results:
        return set()
    if step.results[1:] and step.operands[1:]:
        return set(step.results)
    source = step.operands[0]
    is_alias = tensors[step.results[0]].storage is tensors[source].storage
    keeps_strides = is_alias or (step.op == "clone" and tensors[source].geometry.is_dense)
    is_settled = step.op in ("contiguous", "new_ones") or (keeps_strides and source not in already)
    return set() if is_settled else set(step.results)
