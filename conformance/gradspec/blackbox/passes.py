"""The lines of a trial in a checkpoint, and of backward passes that are partial or repeated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gradspec.blackbox.transforms import definition
from gradspec.blackbox.trial import Quantity, Trial, grad_line
from gradspec.model.derivatives import tuple_of


def in_a_checkpoint(is_reentrant: bool, trial: Trial) -> None:
    # A checkpoint would refuse a write to a buffer that it is passed.
    passed = [*trial.subject.arguments, *trial.subject.parameters]
    inputs = ", ".join(passed)
    trial.do("from torch.utils.checkpoint import checkpoint")
    trial.do(definition("_segment", passed, f"return {trial.call}"))
    trial.forward(f"outputs = checkpoint(_segment, {inputs}, use_reentrant={is_reentrant})")
    if not is_reentrant:
        trial.backward()
        return
    outputs, vectors = map(tuple_of, _roots(trial))
    trial.watching("backward", f"torch.autograd.backward({outputs}, {vectors})")
    trial.do(f"grads = {tuple_of([f'{name}.grad' for name in trial.tracked])}")
    trial.note_gradients(1, "grads", {name: name for name in trial.tracked})


def to_inputs(names: Sequence[str], trial: Trial) -> None:
    """The others require grad too."""
    trial.forward()
    outputs, vectors = _roots(trial)
    trial.watching("backward", grad_line("grads", outputs, list(names), vectors))
    trial.note_gradients(1, "grads", {name: name for name in names})


def by_outputs(trial: Trial) -> None:
    trial.forward()
    outputs, vectors = _roots(trial)
    terms = " + ".join(
        f"({y} * {v}.conj()).real.sum()" if trial.names[v].is_complex() else f"({y} * {v}).sum()"
        for y, v in zip(outputs, vectors, strict=True)
    )
    trial.watching("backward", f"grads = torch.autograd.grad({terms}, {tuple_of(outputs)})")
    reached: dict[Any, str] = dict(zip(trial.point.cotangents, outputs, strict=True))
    trial.note_gradients(1, "grads", reached)


def in_three_passes(accumulates: bool, trial: Trial) -> None:
    """One returns its gradients, and two add theirs to `.grad`. Or else we copy and add them."""
    trial.forward()
    (outputs, vectors), by = _roots(trial), trial.tracked
    others = [f"_w{at}" for at in trial.point.cotangents]
    for at, name in zip(trial.point.cotangents, others, strict=True):
        trial.give(name, trial.point.outer[at], f"outputs[{at}]")

    def copied(result: str, cotangents: list[str]) -> None:
        trial.do(grad_line(result, outputs, by, cotangents, ", materialize_grads=True"))
        trial.do(f"{result} = [each.clone() for each in {result}]")

    if accumulates:
        trial.watching("backward", grad_line("grads", outputs, by, vectors))
    else:
        copied("grads", vectors)
    for at, cotangents in enumerate((vectors, others)):
        trial.do("torch.manual_seed(0)")
        trial.watching("forward", f"outputs = {trial.call}")
        if accumulates:  # `.grad` may become a view of a cotangent, and then be added to.
            given = f"{tuple_of(outputs)}, {tuple_of([f'{each}.clone()' for each in cotangents])}"
            trial.watching("backward", f"torch.autograd.backward({given}, inputs={tuple_of(by)})")
        else:
            copied(f"_pass{at}", cotangents)
    trial.note_gradients(1, "grads", {name: name for name in by})
    for at, name in enumerate(by):
        total = f"(torch.zeros_like({name}) if {name}.grad is None else {name}.grad)"
        total = total if accumulates else f"(_pass0[{at}] + _pass1[{at}])"
        trial.note(Quantity(1, f"{name}.grad"), total, f"{name}.grad")


def _roots(trial: Trial) -> tuple[list[str], list[str]]:
    """The code of the outputs that require grad, and of their cotangents."""
    cotangents = trial.give_cotangents()
    return [f"outputs[{at}]" for at in cotangents], list(cotangents.values())
