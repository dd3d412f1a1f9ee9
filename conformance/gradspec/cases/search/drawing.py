"""Draws a program step by step against the reference's live state.

A step that would raise, has no meaning, or lands on a kink is taken back and drawn again, so nearly
every program reaches its gradients.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import NamedTuple

from gradspec.cases.builder import require
from gradspec.cases.operators.description import Operand
from gradspec.cases.operators.recipe import write_forms
from gradspec.cases.programs.parts import COMPLEX_VIEWS, VIEWS, View
from gradspec.cases.search import drawn_calls
from gradspec.cases.search.pool import Pool
from gradspec.model.dataflow import may_alias
from gradspec.model.extensions import CODE, FUNCTIONS, HOOK, RETAIN_GRAD
from gradspec.model.program import SETITEM, Form, Ref, Step
from refgrad.registry import OPERATORS, Declaration

_SHAPES = [(3, 4), (3, 3), (4, 2), (2, 3, 4), (2, 3, 3), (5,), (2, 2, 4, 4)]
_TRIES = 6
# The writes that real programs use most. They are drawn as often as all others together.
COMMON_WRITES = ("mul", "add", "sub", "div", "copy_", "fill_", SETITEM)


class Support(NamedTuple):
    """What a backend can run. One step beyond it would waste a whole program."""

    # `None` for all.
    ops: tuple[str, ...] | None = None
    writes: bool = True
    # Those that are already known to fail.
    avoided: tuple[str, ...] = ()
    # Whether it has hooks, `retain_grad` and custom Functions.
    extensions: bool = False

    def has(self, op: str) -> bool:
        return op not in self.avoided and (self.ops is None or op in self.ops)


EVERYTHING = Support()


@cache
def _by_family(ops: tuple[str, ...], *, writing: bool) -> list[list[Declaration]]:
    families = defaultdict(list)
    for operator in map(OPERATORS.__getitem__, ops):
        if write_forms(operator) or not writing:
            families[operator.family].append(operator)
    # A family's share grows with its size, but a small one is not drowned.
    return [each for each in families.values() for _ in range(1 + len(each) // 8)]


class Drawing:
    def __init__(
        self,
        pool: Pool,
        ops: Collection[str],
        wanted: Sequence[str] = (),
        support: Support = EVERYTHING,
    ) -> None:
        """Steps use views, clones and `ops`. A third of the others use a `wanted` operator."""
        self.support = support
        self.pool, self.rng, self.builder = pool, pool.rng, pool.builder
        self.ops, self.wanted = tuple(sorted(filter(support.has, ops))), wanted

    def start(self) -> None:
        """An input that requires grad, maybe an alias of it, and something to write to."""
        pool = self.pool
        pool.attempt(partial(self.input, tracked=True), _TRIES)
        if self.rng.chance(20):
            pool.attempt(self.aliased_input, _TRIES)
        pool.attempt(self.clone)
        if self.rng.chance(25):
            pool.attempt(partial(self.input, tracked=False))

    def steps(self, until: int) -> None:
        kinds: dict[Callable[[], object], int] = {
            self.view: 6,
            self.write: 7,
            self.compute: 6,
            self.clone: 1,
        }
        if self.support.extensions and self.rng.chance(25):
            kinds[self.extension] = 5
        if not self.support.writes:
            del kinds[self.write]
        for _ in range(2 * until):
            if len(self.builder.body) < until:
                self.pool.attempt(self.rng.weighted(kinds), _TRIES)

    def input(self, *, tracked: bool) -> None:
        operand = Operand(self.rng.pick(_SHAPES))
        self.pool.live.append(self.pool.input(operand, tracked=tracked).name)

    def aliased_input(self) -> None:
        source, name = self.pool.recent(self.pool.live), self.pool.name("x")
        view = self.rng.pick([VIEWS[each] for each in ("row", "column", "tail", "transpose")])
        step = view.step(source, self.builder[source].shape, result=name)
        require(self.support.has(view.op))
        self.builder.aliased_input(step, tracked=self.rng.chance(50))
        self.pool.live.append(name)

    def clone(self) -> None:
        require(self.support.has("clone"))
        self.pool.compute(
            Step("clone", Form.METHOD, (Ref(self.pool.recent(self.pool.floating())),))
        )

    def extension(self) -> None:
        pool, op = self.pool, self.rng.pick(list(CODE))
        if op == "MarksDirty":
            pool.add(Step(op, Form.INPLACE, (Ref(pool.recent(pool.writable())),)))
        elif op in FUNCTIONS:
            pool.compute(Step(op, Form.FUNCTION, (Ref(pool.recent(pool.floating())),)))
        else:
            # Whether a result is its operand itself, or a view of it, is open for some operators.
            made = (
                e.results for e in self.builder.body if not may_alias(e) and not e.is_inseparable
            )
            tensor = pool.recent([e for names in made for e in names if self.builder[e].grad_fn])
            pool.add(Step(op, Form.METHOD, (Ref(tensor), *[-2] * (op == HOOK))))

    def view(self, source: str | None = None, view: View | None = None) -> None:
        pool = self.pool
        source = source or pool.recent(pool.writable() or pool.floating())
        require(self.builder[source].ndim)
        if not view and pool.is_complex and self.rng.chance(50):
            view = self.rng.pick(list(COMPLEX_VIEWS.values()))
        view = view or VIEWS[self.rng.pick(list(pool.choices.views))]
        require(self.support.has(view.op))
        pool.compute(view.step(source, self.builder[source].shape), "v")

    def compute(self) -> None:
        pool, operator = self.pool, self._operator(writing=False)
        no_grad = self.rng.chance(10) and self.support.writes

        def on_live() -> None:
            drawn_calls.compute(pool, operator, pool.recent(pool.floating()), no_grad=no_grad)

        if not pool.attempt(on_live, 3):
            drawn_calls.compute(pool, operator, None)

    def write(self, among: Collection[str] | None = None) -> None:
        pool, no_grad = self.pool, self.rng.chance(10)
        operator = self._operator(writing=True)
        form = self.rng.pick(write_forms(operator))
        writable = pool.writable(recorded=not no_grad)
        targets = [each for each in writable if among is None or each in among]
        targets = [each for each in targets if pool.aliases(each)] or targets

        def on_live() -> None:
            drawn_calls.write(pool, operator, form, pool.recent(targets), no_grad=no_grad)

        if not pool.attempt(on_live, 2):
            require(among is None and (operator.name in self.wanted or self.rng.chance(30)))
            layout = self.rng.pick([None, "strided", "transposed"])
            tracked = not self.rng.chance(25)
            drawn_calls.write_afresh(pool, operator, form, layout, tracked=tracked)

    def _operator(self, *, writing: bool) -> Declaration:
        ops = self.ops
        if _by_family(tuple(self.wanted), writing=writing) and self.rng.chance(33):
            ops = tuple(self.wanted)
        elif writing and self.rng.chance(50):
            return OPERATORS[self.rng.weighted(dict.fromkeys(COMMON_WRITES, 1) | {"mul": 2})]
        return self.rng.pick(self.rng.pick(_by_family(ops, writing=writing)))

    def outputs(self) -> list[str]:
        """Each result that nothing has used, and the base and one view of whatever was written."""
        pool, body = self.pool, self.builder.body
        used = {
            name for step in body if step.op not in (HOOK, RETAIN_GRAD) for name in step.operands
        }
        used -= {step.operands[0] for step in body if step.op == RETAIN_GRAD}
        names = [name for name in pool.live if name not in used and name not in self.builder.inputs]
        for target in dict.fromkeys(name for step in body for name in step.targets):
            names += [target, *pool.aliases(target)[:1]]
        sound = [name for name in dict.fromkeys(names) if pool.attempt(partial(self._use, [name]))]
        return [*sound, *pool.finished]

    def _use(self, names: Sequence[str]) -> None:
        # Asking a view for its history is what shows that a write has spoilt it.
        for name in names:
            self.builder.afterwards(Step("view_as", Form.METHOD, (Ref(name), Ref(name))))
        self.pool.require_sound()
        del self.builder.after[-len(names) :]

    def write_afterwards(self, outputs: Sequence[str]) -> None:
        no_grad = self.rng.chance(50)
        visible = {*outputs, *self.builder.inputs}
        targets = [each for each in self.pool.writable(recorded=not no_grad) if each in visible]
        op, number = self.rng.pick([("mul", -1.5), ("add", 0.75), ("fill_", 0.375)])
        arguments = (Ref(self.pool.recent(targets)), number)
        self.builder.afterwards(Step(op, Form.INPLACE, arguments, no_grad=no_grad))
        self._use(outputs)
