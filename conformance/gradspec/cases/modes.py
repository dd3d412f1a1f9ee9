"""Turns a program into its case of another mode, where that has a meaning."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gradspec.cases.builder import Builder
from gradspec.cases.case import Events
from gradspec.eager.observer import Observer
from gradspec.eager.scope import compiled
from gradspec.model import calls
from gradspec.model.dataflow import settled_results, updated_parameters, with_aliases, written
from gradspec.model.extensions import CODE, HOOK, RETAIN_GRAD
from gradspec.model.hashing import weights, words
from gradspec.model.modes import RECORDED, REENTRANT, STILL, Mode, Way
from gradspec.model.parts import BYSTANDER, BYSTANDERS_COPY
from gradspec.model.program import Form, Program, Ref, Step
from gradspec.model.vectors import SAMPLES, Batch
from gradspec.oracle.audit import Audit, auditing
from gradspec.oracle.scope import ReferenceScope
from refgrad.errors import rule_of
from refgrad.watching import KINK, SURROGATE

SUFFIX = "/mode="
_MOST_INTERMEDIATES = 4


def id_in(mode: Mode, case_id: str) -> str:
    return case_id if mode is Mode.VJP else f"{case_id}{SUFFIX}{mode.value}"


def in_mode(
    program: Program, mode: Mode, seed: str, *, events: Events | None = None
) -> Program | None:
    """`seed` decides the choices within the mode, such as the dimension of a batch."""
    return next(in_every_variant(program, mode, seed, events=events), None)


def in_every_variant(
    program: Program, mode: Mode, seed: str, *, events: Events | None = None
) -> Iterator[Program]:
    """One of each kind that has a meaning, in an order that the seed gives."""
    if mode is Mode.VJP:
        yield program
        return
    way, kinds = Way(mode, "", int(words(f"{seed}/{mode.value}", ()))), set()
    variants = {Mode.JVP: ["", RECORDED], Mode.CHECKPOINT: ["", REENTRANT]}.get(mode, [""])
    if mode is Mode.SECOND_CALL:
        variants = list(calls.earlier_variants(program))
    elif mode in (Mode.JVP_VJP, Mode.THIRD) and program.directions:
        variants = [STILL * (KINK in _events_of(program, events))]

    def place(variant: str) -> list[int]:
        return [way.pick(each, range(999)) for each in (variant.partition(" ")[0], f"{variant}/")]

    for variant in sorted(variants, key=place):
        kind, candidate = variant.partition(" ")[0], program.in_way(way._replace(variant=variant))
        if kind not in kinds and has_meaning(candidate, events):
            kinds.add(kind)
            yield _with_more_outputs(candidate, seed) if mode is Mode.PARTIAL else candidate


def has_meaning(program: Program, events: Events | None = None) -> bool:
    mode, steps = program.way.mode, program.steps
    if mode is Mode.VJP:
        return True
    if (
        program.is_large or program.has_wide_steps
    ):  # Those are there for the kernels, which every mode shares.
        return False
    if mode is Mode.SECOND_CALL:
        return bool(program.outputs and program.body) and _takes_the_earlier_call(program)
    if not program.cotangents or ((mode.order > 1 or mode.is_forward) and not program.directions):
        return False
    extensions, changed = CODE.keys() & {step.op for step in steps}, written(program)
    if mode is Mode.CHECKPOINT:
        # Recomputation starts from the inputs, and a reentrant forward records nothing to hook.
        is_hooked = program.way.variant == REENTRANT and extensions & {HOOK, RETAIN_GRAD}
        # Each run would put one more hook on an input.
        hooks_an_input = any(e.op == HOOK and e.operands[0] in program.inputs for e in steps)
        returns_input = set(program.cotangents) <= set(program.inputs)
        is_kept = changed.isdisjoint(program.inputs) and not program.after
        return is_kept and not (is_hooked or hooks_an_input or returns_input)
    if mode.is_forward:
        # No tangent fits an input whose elements share memory.
        expanded = [name for step in program.setup if step.op == "expand" for name in step.results]
        is_expanded = not with_aliases(program, expanded).isdisjoint(program.tracked)
        if extensions or is_expanded or any(_hides_from_backward(program, e) for e in steps):
            return False
        # A tangent may follow a surrogate gradient or the true one, and they differ when nested.
        if mode.order > 1 and SURROGATE in _events_of(program, events):
            return False
    if mode.is_functional:
        # These take a function of the tracked inputs, which must leave them as they are.
        is_stateful = extensions & {HOOK, RETAIN_GRAD, "MarksDirty"}
        if is_stateful or not changed.isdisjoint(program.tracked):
            return False
    return mode is not Mode.VMAP or not program.has_arbitrary_values or _takes_the_batch(program)


def _takes_the_batch(program: Program) -> bool:
    """What is computed from another sample may be outside a domain, such as that of a loss."""
    batch = Batch(program)
    for position in set(range(SAMPLES)) - {batch.position}:
        with auditing(Audit(seeks_kinks=False)) as audit:
            (observer := Observer(ReferenceScope())).forward(batch.sample(position))
        if observer.observation.raised or audit.undefined:
            return False
    return True


def _hides_from_backward(program: Program, step: Step) -> bool:
    """Tangents are derived from backward, but these do not stop one as they stop a gradient."""
    if step.op == "detach" and step.targets:
        return len(with_aliases(program, step.targets)) > 1
    if step.no_grad and any(step is each for each in program.after):
        return not with_aliases(program, step.targets).isdisjoint(program.cotangents)
    return step.no_grad or (step.op.startswith("embedding") and bool(updated_parameters(step)))


# The modes of a case are made one after another, from the same steps and buffers.
_latest: deque[tuple[Program, Events]] = deque(maxlen=1)


def _events_of(program: Program, known: Events | None) -> Events:
    if known is not None:
        return known
    for last, events in _latest:
        is_same = last.body is program.body and last.buffers is program.buffers
        if is_same and last.tracked == program.tracked:
            return events
    with auditing(Audit()) as audit:
        Observer(ReferenceScope()).forward(program)
    _latest.append((program, frozenset(audit.events)))
    return _latest[0][1]


def _takes_the_earlier_call(program: Program) -> bool:
    if program.way.variant not in calls.earlier_variants(program):
        return False
    observer = Observer(ReferenceScope())
    names = dict(observer.scope.globals)
    observer.define_functions(program, names)
    exec(compiled("\n".join(calls.earlier_inputs(program))), names)
    with auditing(Audit(seeks_kinks=False)) as audit, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # As when an `out=` no longer fits.
        try:
            names["program"](*names["earlier"]("cpu"))
        except Exception as error:
            if rule_of(error) is None and not isinstance(error, ValueError):  # Of unpacking.
                raise
            return False
    return not audit.undefined and "ERR-2" not in audit.waived


def _with_more_outputs(program: Program, seed: str) -> Program:
    """Some intermediates, to take gradients by, and at times a part that no pass reaches."""
    hidden = {name for step in program.body if step.is_inseparable for name in step.results}
    inner = [e for e in settled_results(program) if e not in (*program.outputs, *hidden)]
    cotangents = dict(program.cotangents)
    if inner:
        builder = Builder.at_start_of(program)
        with auditing(builder.audit):
            for step in program.body:
                builder.do(step)
        for name in [each for each in inner if builder[each].requires_grad][-_MOST_INTERMEDIATES:]:
            tensor = builder[name]
            cotangents[name] = np.asarray(
                weights(f"{seed}/{name}", tensor.shape, is_complex=tensor.is_complex()),
                tensor.dtype.numpy,
            )
    if program.way.pick(BYSTANDER, range(4)) == 0:
        ones = np.ones(2, next(iter(cotangents.values())).dtype)
        copy = Step("clone", Form.METHOD, (Ref(BYSTANDER),), result=BYSTANDERS_COPY)
        cotangents[BYSTANDERS_COPY] = ones
        program = replace(
            program,
            buffers={**program.buffers, BYSTANDER: ones},
            inputs=(*program.inputs, BYSTANDER),
            tracked=(*program.tracked, BYSTANDER),
            body=(copy, *program.body),
        )
    outputs = tuple(dict.fromkeys([*program.outputs, *cotangents]))
    return replace(program, outputs=outputs).with_vectors(cotangents, {})
