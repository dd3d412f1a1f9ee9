"""Runs a program's steps on the reference, to learn whether another framework could run them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace

from gradspec.backends.adapters.sources import NoEquivalent
from gradspec.model.dataflow import SEES_STRIDES
from gradspec.model.program import Program, Step
from gradspec.oracle.scope import ReferenceScope
from refgrad.errors import rule_of
from refgrad.tensors import Storage, Tensor


class Follower:
    """Needs an audit around it. `dtypes` and `mutable_views` are the framework's."""

    def __init__(
        self, program: Program, dtypes: Collection[str], mutable_views: Collection[str]
    ) -> None:
        self.program, self.dtypes, self.mutable_views = program, dtypes, mutable_views
        self.scope, self.has_writes = ReferenceScope(), any(step.targets for step in program.steps)
        self.tensors = self.scope.tensors
        self.tensors.update({name: Tensor.holding(each) for name, each in program.buffers.items()})
        self.laid_out_freely: list[Storage] = []
        self.is_refused, self.views = False, set[str]()
        # For a step that keeps one result, counted from the end: how many there are.
        self.counts: dict[int, int] = {}

    def follow(self, position: int, step: Step) -> None:
        """Also sees whether writes could go through the step's result."""
        tensors = self.tensors
        for name in self.program.tracked if position == len(self.program.setup) else ():
            tensors[name].requires_grad_()
        if step.op == "manual_seed":
            return
        memories = [tensors[name].storage for name in step.operands]
        sees_strides = step.op.startswith("as_strided") or (
            self.has_writes and step.op in SEES_STRIDES
        )
        if sees_strides and any(each in self.laid_out_freely for each in memories[:1]):
            raise NoEquivalent(f"{step.op} depends here on how PyTorch lays out a computed result")
        try:
            if step.item is not None and step.item < 0:
                self.counts[position] = len(self.scope.evaluate(replace(step, item=None)))
            self.scope.run(step)
        except Exception as error:
            if rule_of(error) is None:
                raise
            self.is_refused = True
            return
        if step.op != "linalg.eig":  # Its results are read by their parts, in any precision.
            self.require_complex(step.results)
        is_view = any(tensors[name].storage in memories for name in step.results)
        self.views.update([step.op] * is_view)
        if not is_view:
            results = (tensors[name] for name in step.results)
            self.laid_out_freely += [each.storage for each in results if not each.is_contiguous()]
        if self.has_writes and is_view and step.op not in self.mutable_views:
            raise NoEquivalent(f"the program writes in place, and {step.op} gives no mutable view")

    def require_complex(self, names: Iterable[str]) -> None:
        """Real operands can have a complex result, whose dtype the program does not name."""
        for each in (self.tensors[name] for name in names):
            if each.is_complex() and (dtype := each.array.dtype.name) not in self.dtypes:
                raise NoEquivalent(f"there is no {dtype}")
