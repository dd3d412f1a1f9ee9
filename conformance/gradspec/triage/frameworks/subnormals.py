"""A framework may take a subnormal input for zero, as XLA does on the CPU."""

from __future__ import annotations

from dataclasses import replace

import ml_dtypes
import numpy as np

from gradreport.results import Verdict
from gradspec.judge.wording import wrong_fact
from gradspec.model.arrays import Array, is_complex, is_floating, wide
from gradspec.model.finding import Finding, Mismatch
from gradspec.model.observation import Observation
from gradspec.oracle.answers import Oracle
from gradspec.triage.frameworks.differences import Judge


def flushed_to_zero(
    findings: list[Finding], oracle: Oracle, seen: Observation, judge: Judge
) -> list[Finding]:
    """An element only differs if its own input is subnormal, and it is right for a zero there."""
    program = oracle.program
    masks = {name: _is_subnormal(each) for name, each in program.buffers.items()}
    is_elementwise = len({each.shape for each in masks.values()}) == 1
    if not (_faults(findings) and is_elementwise and any(each.any() for each in masks.values())):
        return findings
    zeros = {
        name: np.where(masks[name], np.copysign(0, wide(each)), each).astype(each.dtype)
        for name, each in program.buffers.items()
        if masks[name].any()
    }
    at_zero = judge(Oracle(replace(program, buffers={**program.buffers, **zeros})), seen)
    if any(each.verdict is Verdict.FAIL and not each.mismatch for each in at_zero):
        return findings
    subnormal, still = np.any([*masks.values()], 0), _faults(at_zero)

    def ruled(finding: Finding) -> Finding:
        wrong = finding.mismatch
        if not (wrong and _faults([finding]) and wrong.is_comparable):
            return finding
        others = [each for each in still if each.fact == wrong.fact]
        is_own = wrong.wrong.shape == subnormal.shape
        if not is_own or not all(each.is_comparable for each in others):
            return finding
        right = subnormal & ~np.any([np.zeros_like(subnormal), *(e.wrong for e in others)], 0)
        if (rest := replace(wrong, exempt=wrong.exempt | right)).wrong.any():
            return wrong_fact(Verdict.FAIL, str(finding.rule), rest)
        message = f"{wrong.fact} takes a subnormal input for zero"
        return replace(finding, verdict=Verdict.DIFFERS, message=message)

    return [ruled(each) for each in findings]


def _faults(findings: list[Finding]) -> list[Mismatch]:
    return [each.mismatch for each in findings if each.mismatch and each.verdict is Verdict.FAIL]


def _is_subnormal(values: Array) -> Array:
    if is_complex(values) or not is_floating(values):
        return np.zeros(values.shape, bool)
    sizes = np.abs(wide(values))
    return np.asarray((sizes > 0) & (sizes < float(ml_dtypes.finfo(values.dtype).smallest_normal)))
