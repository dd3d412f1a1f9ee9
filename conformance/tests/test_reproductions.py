"""A script for any fact of any kind of case passes where that fact is right, and only there."""

from dataclasses import replace

import numpy as np
import pytest

from gradreport.results import Backend, Verdict
from gradspec.backends.pytorch.eager import PyTorch
from gradspec.judge.wording import wrong_fact
from gradspec.model.facts import Aspect
from gradspec.model.finding import Mismatch
from gradspec.oracle.answers import Oracle
from gradspec.triage.reproductions.writing import reproduction

BACKEND = Backend("torch", "2.13.0", "cpu", [])


def run_script(case, oracle, mismatch):
    finding = wrong_fact(Verdict.FAIL, "OP-1", mismatch)
    script = reproduction(case, finding, oracle, BACKEND, 1)
    exec(script, {"__name__": "__main__"})


@pytest.mark.parametrize(
    "glob",
    [
        "ops/abs/t/plain",
        "ops/mul/t2x3,t2x3/form=augmented,x=strided",
        "ops/mul/t2x3,t2x3/y=expanded,cotangent=expanded",
        "ops/add/t2x3,t2x3/form=out-empty",
        "ops/exp/t2x3/form=inplace-on-leaf",
        "ops/exp/t2x3/dtype=float32,overwrite=x",
        "ops/exp/t2x3/values=infinite",
        "ops/sqrt/t2x3/values=one-zero",
        "ops/sort/t2x3x4/form=out-strided,values=ties",
        "ops/relu/t2x3/form=flag,dtype=float32",
        "ops/linalg.eigh/symmetric3x3/plain",
        "ops/uniform_/t2x3/x=strided",
        "ops/getitem.advanced/t3x4,(:,i3)/indices=negative",
        "ops/lt/t2x3,t2x3/plain",
        "ops/unbind/t3x4,-2/overwrite=result",
        "programs/setitem/t+row/*",
        "programs/mul_-no_grad/no-view/square,history,write=base,returned=base",
    ],
)
def test_a_script_checks_its_fact(cases, glob):
    (case,) = cases(glob)
    oracle = Oracle(case.subject)
    # Where PyTorch refuses a program, it has no gradients that a script could check.
    for fact in PyTorch("torch", "cpu").observe(case.subject).facts.keys() & oracle.answer.facts:
        right = oracle.answer.facts[fact]
        mismatch = Mismatch(fact, right, right, tolerance=1e-5)
        run_script(case, oracle, mismatch)
        if fact.aspect is Aspect.RETURNS_TARGET or not np.size(right):
            continue  # These have no other value to expect.
        if isinstance(right, bool):
            wrong = not right
        else:
            wrong = np.asarray(
                ~right if right.dtype == bool else np.nan_to_num(right, posinf=0) + 1, right.dtype
            )
        with pytest.raises(AssertionError):
            run_script(case, oracle, replace(mismatch, expected=wrong))
