"""What the page needs to know of the spec. gradspec hands it over."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class RuleText:
    title: str
    chapter: str
    # The mode in which its examples run.
    mode: str
    # Goes into the page as it is, so it must come from the spec.
    html: str


@dataclass(frozen=True)
class OperatorText:
    chapter: str
    # What it is called without a namespace, and with one, as in `F.relu` and `x.relu_`.
    names: list[str]
    spellings: list[str]
    # By their titles. Backticks enclose code.
    facts: dict[str, str]
    code: str
    # What the code calls, by its names in `Spec.helpers`.
    helpers: list[str]


@dataclass(frozen=True)
class Spec:
    rules: dict[str, RuleText] = field(default_factory=dict)
    operators: dict[str, OperatorText] = field(default_factory=dict)
    helpers: dict[str, str] = field(default_factory=dict)
    # What runs in each mode.
    modes: dict[str, str] = field(default_factory=dict)
    # The backends that run the plain ids in another mode.
    plain_modes: dict[str, str] = field(default_factory=dict)
