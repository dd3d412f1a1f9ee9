"""Turns an exception into data."""

from __future__ import annotations

import re
from collections.abc import Callable

from gradspec.model.facts import Stage
from gradspec.model.observation import ErrorKind, Raised
from refgrad.errors import rule_of

Classifier = Callable[[BaseException], ErrorKind]
# What TorchScript and Dynamo say before any error's own words, by which failures are grouped.
_PREFACE = re.compile(
    r"\AThe following operation failed in the TorchScript interpreter.*\nRuntimeError: "
    r"|\A.*?Dynamo failed to run FX node with fake tensors: .*?\): got ",
    re.DOTALL,
)


def describe(error: BaseException, stage: Stage, classify: Classifier | None) -> Raised:
    error_kind = classify(error) if classify else ErrorKind.ORDINARY
    inner = getattr(error, "inner_exception", error)  # Dynamo wraps what a compiler raises.
    types = tuple(each.__name__ for each in type(inner).__mro__)
    message = _PREFACE.sub("", str(inner)).strip()
    return Raised(
        stage, types, message, error_kind, rule_of(inner), is_in_compiler=inner is not error
    )
