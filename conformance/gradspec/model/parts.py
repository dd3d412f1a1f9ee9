"""Where the passes of `--mode partial` start and end."""

from __future__ import annotations

from collections.abc import Sequence

from gradspec.model.dataflow import reached_from, settled_results
from gradspec.model.program import Program

# An input and an output that have nothing to do with the rest, and from which no pass starts.
BYSTANDER, BYSTANDERS_COPY = "bystander", "bystanders_copy"


class Parts:
    def __init__(self, program: Program) -> None:
        def some(purpose: str, names: Sequence[str]) -> tuple[str, ...]:
            sure, chance = program.way.pick(purpose, names), [True, False]
            return tuple(
                name
                for at, name in enumerate(names)
                if name == sure or program.way.pick(f"{purpose}/{at}", chance)
            )

        outputs = list(program.cotangents)
        self.all_outputs = tuple(each for each in outputs if each != BYSTANDERS_COPY) or (*outputs,)
        self.outputs = some("outputs", self.all_outputs)
        inputs = [each for each in program.tracked if each != BYSTANDER] or program.tracked
        retained = [each.operands[0] for each in program.steps if each.op == "retain_grad"]
        # The second of the two passes that accumulate goes to these alone. It is open whether a
        # pass reaches a retained tensor that leads to none of them.
        self.accumulated_twice = tuple(inputs) if retained else some("accumulated", inputs)
        self.accumulated = (*program.tracked, *(each for each in outputs if each in retained))
        chosen = {*some("inputs", inputs), BYSTANDER, *settled_results(program)}
        self.by = tuple(dict.fromkeys(e for e in (*program.tracked, *outputs) if e in chosen))
        # Where an operator has a zero derivative, it may as well give zeros as nothing.
        self.unreached = [e for e in self.by if reached_from(program, e).isdisjoint(self.outputs)]
