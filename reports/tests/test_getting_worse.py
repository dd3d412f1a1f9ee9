"""Failures that grow, abilities that go, and cases that are not judged."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies

from gradreport.diff import compare
from gradreport.expectations import Expectations, read_expectations
from gradreport.expecting import updated
from gradreport.files import FileError
from gradreport.limits import UNBOUNDED
from gradreport.merging import runs_of
from gradreport.reading import read_results
from gradreport.results import Abilities, Backend, Shard
from gradreport.scores import gate_notes

IDS = [f"ops/abs/{call}/x={x},y={y}" for call in ("t", "t3") for x in "abc" for y in "ab"]
ABLE = Abilities(["float64", "float32"], 2, True, ["abs", "exp", "sin"], ["sin"])


@pytest.fixture(scope="session")
def failing(results_of):
    """From the errors of each case, or of one. A case without any passes."""

    def make(errors):
        by_id = errors if IDS[0] in errors else {IDS[0]: errors}
        is_loud = {id: all("error_in" in fact for fact in each) for id, each in by_id.items()}
        verdicts = {id: "raises" if is_loud[id] else "fail" for id in by_id if by_id[id]}
        results = results_of(dict.fromkeys(by_id, "pass") | verdicts)
        for case in results.cases:
            case.errors = by_id[case.id] or None
        return results

    return make


@pytest.fixture(scope="session")
def parsed(tmp_path_factory):
    path = tmp_path_factory.mktemp("gate") / "expected.txt"

    def parse(text):
        path.write_text(str(text))
        return read_expectations(path)

    return parse


def gated(results, listed):
    cases = [listed.applied(case) for case in results.cases]
    return replace(results, cases=cases, gated=True, lost=listed.lost_by(results.backend))


def statuses(old, new, parsed):
    listed = parsed(updated(Expectations(), old))
    return gated(new, listed).exit_status, compare(old, new, strict=new.strict).exit_status


@pytest.mark.parametrize(
    "was, now, status",
    [
        ({"gradient": 1e-12}, {"gradient": 99}, 1),
        ({"gradient": 1}, {"gradient": 99}, 1),
        ({"gradient": 0.33}, {"gradient": 0.9}, 0),
        ({"gradient": 1}, {"gradient": 1e-9}, 0),
        ({"gradient": 1e200}, {"gradient": UNBOUNDED}, 1),
        ({"gradient": UNBOUNDED}, {"gradient": UNBOUNDED}, 0),
        ({"second_gradient": 1}, {"value": 1}, 1),
        ({"gradient": 1}, {"gradient": 1, "second_gradient": 1}, 1),
        ({"gradient": 1, "second_gradient": 1}, {"second_gradient": 1}, 0),
        ({"value.dtype": 1}, {"value.dtype": 1, "value": 1}, 1),
        ({"missing_error": 1}, {"value": 1}, 1),
        ({"error_in_second_backward": 1}, {"error_in_forward": 1}, 1),
        ({"error_in_forward": 1}, {"error_in_second_backward": 1}, 0),
        ({"second_gradient": 1}, {"error_in_forward": 1}, 1),
        ({"gradient": 1}, {"error_in_backward": 1}, 0),
    ],
)
def test_the_gate_and_diff_agree_on_what_has_grown(failing, parsed, was, now, status):
    assert statuses(failing(was), failing(now), parsed) == (status, status)


@pytest.mark.parametrize("strict", [False, True])
def test_a_convention_that_grows_counts_only_if_strict(results_of, parsed, strict):
    old, new = results_of("differs"), results_of("differs", strict=strict)
    old.cases[0].errors, new.cases[0].errors = {"gradient": 1e-14}, {"gradient": 1}
    assert statuses(old, new, parsed) == (strict, strict)


facts = strategies.sampled_from(["value", "gradient", "second_gradient"])
sizes = strategies.floats(-15, 4).map(lambda power: 10**power) | strategies.just(UNBOUNDED)
# Errors for each id that has some text, so that there are patterns to find.
runs = strategies.lists(
    strategies.tuples(
        strategies.sampled_from(["x=a", "x=b", "y=a", "/t/", "ops", *IDS[::5]]),
        strategies.dictionaries(facts, sizes),
    )
).map(lambda rules: {id: next((e for text, e in rules if text in id), {}) for id in IDS})


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(runs, runs)
def test_no_pattern_hides_the_growth_of_one_of_its_cases(failing, parsed, first, run):
    def scaled(factor):
        return failing(
            {id: {f: min(s * factor, UNBOUNDED) for f, s in run[id].items()} for id in run}
        )

    fresh = parsed(updated(Expectations(), failing(run)))
    assert gated(scaled(2.9), fresh).exit_status == 0
    listed = parsed(updated(updated(Expectations(), failing(first)), failing(run)))
    assert gated(failing(run), listed).exit_status == 0
    assert str(updated(listed, failing(run))) == str(listed)
    for file, factor in ((fresh, 301), (listed, 3001)):
        for case in gated(scaled(factor), file).cases:
            was_finite = 0 < max(run[case.id].values(), default=0) < UNBOUNDED
            assert case.verdict == "fail" or not was_finite
    for case in gated(failing({id: {"value": 1e-20} for id in run}), listed).cases:
        assert (case.verdict == "known") == ("value" in run[case.id])


def test_an_update_keeps_a_limit_until_it_is_broken_or_far_too_wide(failing, parsed):
    def after(limits, errors):
        (entry,) = updated(parsed(f"fail {IDS[0]} {limits} # why"), failing(errors)).entries
        return str(entry).removeprefix(f"fail        {IDS[0]}  ").removesuffix("  # why")

    assert after("gradient<=5", {"gradient": 4}) == "gradient<=5"
    assert after("gradient<=5", {"gradient": 6}) == "gradient<=100"
    assert after("gradient<=5", {"gradient": 1e-6}) == "gradient<=1e-05"
    assert after("gradient<=inf value", {"gradient": 1}) == "gradient<=10"
    assert after("gradient", {"gradient": 1e-6}) == "gradient"
    assert after("", {"gradient": UNBOUNDED, "value.dtype": 1}) == "value.dtype gradient<=inf"


def test_an_entry_without_limits_excuses_any_size_and_one_with_them_says_what_grew(failing, parsed):
    results = failing({"value": UNBOUNDED})
    assert gated(results, parsed("fail ops/*")).exit_status == 0
    assert list(gate_notes(gated(results, parsed("fail ops/* value<=1"))).values()) == [
        [f"ops/abs (1 case), {IDS[0]}: value is off without bound, beyond 1"]
    ]


@pytest.mark.parametrize(
    "change, lost",
    [
        ({"order": 1}, ["second_gradients"]),
        ({"once_differentiable": ["exp", "sin"]}, ["second_gradients of exp"]),
        ({"dtypes": ["float32"]}, ["dtype float64"]),
        ({"operators": ["exp", "sin"]}, ["operator abs"]),
        ({"rules": False}, ["rules"]),
        ({"mutable_views": False, "version_checks": False}, ["mutable_views", "version_checks"]),
        ({"operators": [*ABLE.operators, "tan"], "once_differentiable": ["tan"]}, []),
        ({"dtypes": ["float64", "float32", "bool"]}, []),
    ],
)
def test_the_gate_and_diff_agree_on_what_is_lost(results_of, parsed, change, lost):
    old, new = (
        results_of("pass", backend=Backend("toy", "2.0", "cpu", [], each))
        for each in (ABLE, replace(ABLE, **change))
    )
    listed = parsed(updated(Expectations(), old))
    assert listed.lost_by(new.backend) == compare(old, new, strict=False).lost == lost
    assert statuses(old, new, parsed) == (bool(lost), bool(lost))
    assert not updated(listed, new).lost_by(new.backend)


def test_an_update_keeps_what_people_wrote_of_an_ability(results_of, parsed):
    results = results_of("pass", backend=Backend("toy", "2.0", "cpu", [], ABLE))
    listed = updated(parsed("# Promised.\nHAS dtypes float64, bool # for physics\n"), results)
    assert "# Promised.\nhas         dtypes float64 float32  # for physics\n" in str(listed)
    assert "has         second_gradients except sin\n" in str(listed)


def test_a_loss_in_any_shard_is_the_merged_runs(results_of):
    shards = {
        Path(str(n)): results_of({f"ops/abs/{n}": "pass"}, shard=Shard([n], 2), lost=lost)
        for n, lost in ((1, []), (2, ["rules"]))
    }
    (merged,) = runs_of(shards).values()
    assert (merged.lost, merged.exit_status) == (["rules"], 1)


@pytest.mark.parametrize(
    "line, cause",
    [
        ("fail ops/neg/* gradiant<=1", "'gradiant<=1' is not a limit"),
        ("fail ops/neg/* gradient <= 1", "'<=' is not a limit"),
        ("fail ops/neg/* gradient<=nan", "needs a number above 0"),
        ("fail ops/neg/* gradient<=0,1", "needs a number above 0"),
        ("fail ops/neg/* value<=1 value<=2", "two limits"),
        ("fail ops/neg/* missing_error<=1", "has no size"),
        ("fail ops/neg/* ops/abs/*", "needs one case id"),
        ("skip ops/neg/* value", "take limits"),
        ("unjudged ops/neg/*", "not one of the verdicts"),
        ("has", "not one of the abilities"),
        ("has dtypes", "name the dtypes"),
        ("has second_gradients abs", "'abs' cannot follow"),
        ("has rules", "line 1 has this ability too"),
    ],
)
def test_a_mistake_is_named_by_file_and_line(parsed, line, cause):
    with pytest.raises(FileError, match=f"expected.txt:2: .*{cause}"):
        parsed(f"has rules\n{line}\n")


@pytest.mark.parametrize("size", ["1", None, -1, float("nan")])
def test_results_with_a_size_that_is_none_are_refused(failing, tmp_path, size):
    failing({"value": 1}).write(path := tmp_path / "results.json")
    assert read_results(path).cases[0].errors == {"value": 1}
    path.write_text(path.read_text().replace('"value": 1', f'"value": {json.dumps(size)}'))
    with pytest.raises(FileError, match=r"Expected `float`.*cases\[0\].errors"):
        read_results(path)


@pytest.mark.parametrize(
    "was, now, status",
    [
        ("pass", "unjudged", 0),
        ("fail", "unjudged", 0),
        ("unjudged", "pass", 0),
        ("unjudged", "fail", 1),
        ("unjudged", "unsupported", 1),
    ],
)
def test_an_unjudged_case_is_no_regression_no_fix_and_no_excuse(
    results_of, parsed, was, now, status
):
    old, new = results_of("pass", was), results_of("pass", now)
    assert statuses(old, new, parsed) == (status, status)
    assert not compare(old, new, strict=False).fixes


@pytest.mark.parametrize(
    "old, new, cause",
    [
        (["unsupported", "error"], ["unsupported", "error"], "Neither run judged a case."),
        (["unsupported"], ["pass"], "The old run judged no case."),
        (["pass"], ["unjudged"], "The new run judged no case."),
        (["pass", "not_run"], ["unjudged", "pass"], "No case was judged by both runs."),
    ],
)
def test_diff_says_why_it_compared_nothing(results_of, old, new, cause):
    diff = compare(results_of(*old), results_of(*new), strict=False)
    assert (diff.exit_status, diff.doubt) == (2, cause)
