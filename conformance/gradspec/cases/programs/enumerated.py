"""Programs: take views of a base, write to one of the family, then use one of the family.

    base = x.clone()          # a base with history, a constant, or a leaf
    view = base[1:].t()       # a chain of up to two views
    sibling = base[1]
    view.mul_(w)              # a write to the view, the base or the sibling
    result = sibling.sin()    # a use of any of them, before or after the write

The full product of these choices has millions of members. Each block of `_blocks` takes the full
product of some axes, and lets a hash of those choices settle the other axes.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gradspec.cases.builder import Builder, Inapplicable, Refused, build
from gradspec.cases.case import Batch, Candidate, Filter, Smoke
from gradspec.cases.programs.parts import VIEWS, WRITES, WRITES_OF_EACH_KIND, Site
from gradspec.cases.values import domains
from gradspec.model.hashing import pick
from gradspec.model.program import GETITEM, Form, Ref, Step
from refgrad.geometry import Shape

_SHAPES: dict[str, Shape] = {"square": (3, 3), "wide": (3, 4)}
_SIBLINGS: dict[str, Any] = {"row": 1, "block": (slice(None), slice(1, None))}
# "saved" keeps the tensor for backward; "read" and "returned" do not.
_USES = ("saved-after", "saved-before", "read-before", "returned")
_BASES = ("history", "constant")
# Which tensor is written and which is used.
_WITH_VIEW = [
    ("view", "view"),
    ("view", "base"),
    ("view", "sibling"),
    ("base", "view"),
    ("sibling", "view"),
]
_WITHOUT_VIEW = list(itertools.product(("base", "sibling"), repeat=2))
_SMOKE_CASES = 5
_OPS = frozenset({"clone", "sin", "mul", "add", *(view.op for view in VIEWS.values())})


@dataclass(frozen=True)
class Plan:
    write: str
    chain: tuple[str, ...]
    roles: tuple[str, str]
    use: str
    base: str
    shape: str
    sibling: str

    @property
    def id(self) -> str:
        target, used = (self.sibling if role == "sibling" else role for role in self.roles)
        return (
            f"programs/{self.write}/{'+'.join(self.chain) or 'no-view'}/"
            f"{self.shape},{self.base},write={target},{self.use}={used}"
        )

    def covers(self) -> Hashable:
        """Each write through each view, directly and under another, and before each kind of use."""
        if self.base == "leaf":
            return self.base
        if not self.chain:
            return self.use, self.base, self.roles[0] == self.roles[1]
        return self.chain[-1], len(self.chain)

    def build_into(self, builder: Builder) -> list[str]:
        target, used = self.roles
        names = self._add_family(builder)
        outputs = []
        if self.use.endswith("before"):
            outputs.append(self._add_use(builder, names[used]))
        try:
            builder.do(WRITES[self.write].step(Site(builder, names[target], names["base"])))
        except Refused:
            # What would have been used after a refusal makes no difference.
            if used != target and (target == "view" or not self.chain):
                raise Inapplicable from None
            raise
        if self.use == "saved-after":
            return [self._add_use(builder, names[used])]
        return [*outputs, names[used]]

    def _add_family(self, builder: Builder) -> dict[str, str]:
        """Adds the base and the views that are needed, and returns their names by role."""
        array = domains.ordinary(f"{builder.seed}/x", _SHAPES[self.shape])
        base = builder.input("x", array, tracked=self.base != "constant")
        if self.base == "history":
            builder.do(Step("clone", Form.METHOD, (base,), result="base"))
            base = Ref("base")
        source = base.name
        for choice, name in zip(self.chain, ["outer", "view"][-len(self.chain) :], strict=False):
            step = VIEWS[choice].step(source, builder[source].shape)
            if builder.peek(step) is None:
                raise Inapplicable
            builder.do(replace(step, result=name))
            source = name
        if "sibling" in self.roles:
            builder.do(
                Step(GETITEM, Form.METHOD, (base, _SIBLINGS[self.sibling]), result="sibling")
            )
        return {"base": base.name, "view": "view", "sibling": "sibling"}

    def _add_use(self, builder: Builder, name: str) -> str:
        if self.use == "read-before":
            step = Step("add", Form.OPERATOR, (Ref(name), 1))
        elif builder[name].requires_grad:
            step = Step("sin", Form.METHOD, (Ref(name),))
        else:  # A constant is saved only beside something that requires grad.
            scale = builder.input("scale", domains.ordinary(builder.seed, ()), tracked=True)
            step = Step("mul", Form.OPERATOR, (Ref(name), scale))
        builder.do(replace(step, result="result"))
        return "result"


def _blocks(write: str) -> Iterator[dict[str, Sequence[Any]]]:
    one_view = [(view,) for view in VIEWS]
    yield {"chain": [()], "roles": _WITHOUT_VIEW, "use": _USES, "base": _BASES, "shape": [*_SHAPES]}
    yield {"chain": one_view, "roles": _WITH_VIEW, "base": _BASES}
    yield {"chain": one_view, "use": _USES, "shape": [*_SHAPES]}
    yield {"chain": one_view, "roles": [("view", "view")], "base": ["leaf"]}
    if write in WRITES_OF_EACH_KIND:
        yield {"chain": list(itertools.product(VIEWS, repeat=2))}


_SETTLED_BY_HASH: dict[str, Sequence[Any]] = {
    "roles": _WITH_VIEW,
    "use": _USES,
    "base": _BASES,
    "shape": [*_SHAPES],
    "sibling": [*_SIBLINGS],
}


def _plans(write: str) -> Iterator[Plan]:
    for block in _blocks(write):
        for choices in itertools.product(*block.values()):
            crossed = dict(zip(block, choices, strict=True))
            settled = {
                axis: pick(f"{write}/{crossed}/{axis}", options)
                for axis, options in _SETTLED_BY_HASH.items()
                if axis not in crossed
            }
            yield Plan(write, **crossed, **settled)


def _basic(write: str) -> Iterator[Plan]:
    """A write to a view shows in its base, and the reverse: for every write and every view.

    Each meets only the first of the other kind, and every other choice is the plainest.
    """
    views = [*VIEWS] if write == next(iter(WRITES)) else [*VIEWS][:1]
    for view, roles in itertools.product(views, [("view", "base"), ("base", "view")]):
        yield Plan(write, (view,), roles, "returned", "history", "square", "row")


def _candidates(write: str, wanted: Filter) -> Iterator[Candidate]:
    basic = {plan.id: plan for plan in _basic(write)}
    for case_id, plan in (basic | {plan.id: plan for plan in _plans(write)}).items():
        if wanted.matches_id(case_id):
            built = partial(build, case_id, plan.build_into)
            smoke = Smoke.ALWAYS if case_id in basic else Smoke.MAYBE
            yield Candidate(case_id, built, frozenset({"float64"}), plan.covers, smoke)


def batches() -> Iterator[Batch]:
    for name, write in WRITES.items():
        ops = partial(_OPS.union, {write.op})
        yield Batch(f"programs/{name}/", "Programs", ops, partial(_candidates, name), _SMOKE_CASES)
