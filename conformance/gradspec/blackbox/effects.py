"""What a call may not do beside giving its results: write, alias, or raise by mistake."""

from __future__ import annotations

from collections.abc import Iterator

from gradspec.blackbox.faults import Fault
from gradspec.blackbox.tensors import base_of, read, storage_of
from gradspec.blackbox.trial import Trial
from gradspec.model.arrays import gaps


def require_no_write(trial: Trial) -> None:
    if write := trial.write:
        is_input = write.what in trial.subject.arguments
        advice = "; if that is meant, name it in `mutates`" * is_input
        check = (
            f"torch.testing.assert_close({write.tensor}, before, rtol=0, atol=0, equal_nan=True)"
        )
        raise Fault(trial, "OP-2", f"{write.stage} writes to {write.what}{advice}", [check])


def require_counted_writes(trial: Trial) -> None:
    """Or what something else has saved would change unnoticed. The trial has no backward."""
    for name, version in trial.versions.items():
        tensor = trial.names[variable := trial.passed[name]]
        values = trial.read(trial.plain(variable))
        is_written = gaps(read(values), read(trial.point.values[name])).any()
        if name in trial.tracked and is_written and tensor._version == version:
            what = f"forward writes to {name} without raising its version; call ctx.mark_dirty"
            raise Fault(trial, "FUNC-4", what, [f"assert {variable}._version > {version}"])


def require_declared_aliases(trial: Trial, reference: Trial | None) -> list[str]:
    """A view that autograd knows of is right, unless the reference gives a copy. Lists those."""
    allowed = reference and {(at, name) for at, name, _ in _aliases(reference)}
    views = []
    for at, name, code in _aliases(trial):
        output, other = trial.outputs[at], eval(code, trial.names)
        is_view = output is other or base_of(output) is base_of(other)
        what = f"{trial.subject.output(at)} shares memory with {name}"
        if (at, name) in (allowed or ()) or (is_view and (not reference or "[" in code)):
            views.append(what)
            continue
        why = "the reference's does not" if reference else "autograd does not know that"
        why += "; if that is meant, let the reference return a view too" * is_view
        both = map(trial.plain, (f"outputs[{at}]", code))
        storages = (f"{each}.untyped_storage().data_ptr()" for each in both)
        raise Fault(trial, "OP-2", f"{what}, and {why}", [f"assert {' != '.join(storages)}"])
    return views


def _aliases(trial: Trial) -> Iterator[tuple[int, str, str]]:
    """An output's position, and the name and the code of what it shares memory with."""
    subject = trial.subject
    earlier = {name: code for name, code in trial.passed.items() if name not in subject.mutated}
    for at in range(len(trial.outputs[: len(subject.paths)])):
        output = trial.read(trial.plain(f"outputs[{at}]"))
        for name, code in earlier.items():
            if output.numel() and storage_of(output) == storage_of(trial.read(trial.plain(code))):
                yield at, name, code
        earlier[subject.output(at)] = f"outputs[{at}]"
