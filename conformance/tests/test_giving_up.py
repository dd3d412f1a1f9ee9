"""What crashes cost the other cases that use the operator."""

from types import SimpleNamespace

import pytest

from gradreport.results import CaseResult, Verdict
from gradspec.runner.crashes import CrashCounter


def skipped(crashes):
    """In each of ten batches, of whose 100 cases every fifth has a helper."""
    counter, counts = CrashCounter(), []
    for op in (f"op{n}" for n in range(10)):
        counter.start_batch()
        counts.append(0)
        for n in range(100):
            ops = [op, *["stack"] * (n % 5 == 4)]
            if counter.culprit_in(SimpleNamespace(ops=ops)):
                counts[-1] += 1
            else:
                verdict = Verdict.CRASH if crashes(n) else Verdict.PASS
                counter.note(CaseResult(f"ops/{op}/{n}", verdict, ops, None))
    return counts


@pytest.mark.parametrize(
    ("crashes", "counts"),
    [(lambda n: n == 49, [0] * 10), (lambda n: n % 5 == 4, [17, 17, *[20] * 8])],
)
def test_a_helper_is_given_up_only_if_it_crashes_often(crashes, counts):
    assert skipped(crashes) == counts


@pytest.mark.parametrize(
    ("crashes", "count"),
    [(lambda n: n in (70, 81, 82), 0), (lambda n: n >= 70, 26), (lambda n: True, 97)],
)
def test_a_few_crashes_among_many_sound_cases_spare_the_batch(crashes, count):
    assert skipped(crashes)[0] == count
