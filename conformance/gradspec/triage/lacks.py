"""Names what an `unsupported` case lacks, in words that other cases which lack it share."""

from __future__ import annotations

import re

from gradspec.backends import Outcome
from gradspec.cases.catalogue import need_of
from gradspec.model.example import Example
from gradspec.model.facts import OF_SECOND_ORDER
from gradspec.model.observation import ExampleOutcome, Observation, Unsupported
from gradspec.model.program import Program

_KERNEL = re.compile(r"aten::[\w.]+")
_NAME = re.compile(r"has no attribute '(\w+)'")
_LONGEST = 100


def lack_in(subject: Program | Example, outcome: Outcome) -> str:
    if isinstance(outcome, Unsupported):
        return outcome.reason.removeprefix("there is no equivalent of ")[:_LONGEST]
    assert isinstance(outcome, Observation | ExampleOutcome) and outcome.raised
    raised, stage = outcome.raised, outcome.raised.stage
    if kernel := _KERNEL.search(raised.message):
        return kernel[0]
    if name := _NAME.search(raised.message):
        return name[1]
    if stage.phase in OF_SECOND_ORDER:
        return "second gradients"
    words = raised.message.partition("\n")[0][:_LONGEST] or raised.types[0]
    if isinstance(subject, Example) or stage.step is None or not raised.is_located:
        return words
    need = need_of(subject.steps[stage.step])
    return (
        need if "NotImplementedError" in raised.types and "'" not in words else f"{need}: {words}"
    )
