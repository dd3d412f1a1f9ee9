"""Planted faults are found, named by their rule, and shown by a script that runs alone."""

import pytest

FAULTY = ("run", "-b", "reference", "--import", "faulty_reference", "-n", 1)


@pytest.mark.parametrize(
    ("fault", "cases", "verdict", "rule"),
    [
        ("off_in_the_tenth_digit", "ops/cosh/t2x3/form=method", "fail", "OP-1"),
        ("gradient_doubled", "ops/erf/t2x3/form=method", "fail", "OP-3"),
        ("slope_is_a_constant", "ops/exp/t2x3/form=method", "fail", "OP-4"),
        ("tie_goes_to_the_first", "ops/maximum/*/form=method,values=zeros", "differs", "OP-5"),
        ("view_is_a_copy", "ops/unsqueeze/*/form=method,overwrite=result", "fail", "OP-2"),
        ("copies_needlessly", "rules/VIEW-13/*", "fail", "VIEW-13"),
        ("version_stays", "ops/floor/t2x3/form=inplace", "fail", "INPL-1"),
        ("returns_an_alias", "ops/ceil/t2x3/form=inplace", "fail", "INPL-1"),
        ("accepts_a_leaf", "ops/atan/t2x3/form=inplace-on-leaf", "fail", "INPL-2"),
        ("writes_before_refusing", "ops/tan/t2x3/form=inplace-on-leaf", "fail", "INPL-2"),
        ("refuses_with_another_type", "ops/sinh/t2x3/form=inplace-on-leaf", "differs", "INPL-2"),
        ("write_through_a_view_is_unrecorded", "programs/sin_/row/*", "fail", "VIEW-4"),
        ("backward_scales_the_cotangent", "ops/sin/t2x3/form=method", "fail", "OP-2"),
        ("loses_digits_near_zero", "ops/sinh/t2x3/form=method,values=tiny", "fail", "OP-1"),
        (
            "index_and_gradient_disagree",
            "ops/kthvalue/*4,k=2/form=method,values=ties",
            "differs",
            "OP-5",
        ),
        ("rate_is_taken_for_the_mean", "ops/exponential_/t2003*/plain", "fail", "OP-1"),
        ("clips_its_indices", "ops/index_select/*/invalid=index-*", "fail", "OP-6"),
        ("raises_for_no_reason", "ops/asin/t2x3/form=method", "fail", "OP-1"),
        ("dies_on_scalars", "ops/acos/t/form=method", "crash", None),
    ],
)
def test_a_fault_is_found_and_reproduced(shell, fault, cases, verdict, rule):
    run = shell.gradspec(*FAULTY, "--strict", "--case", cases, FAULT=fault)
    assert run.returncode == 1, run.stdout + run.stderr
    (failure,) = shell.results()["failures"]
    assert (failure["verdict"], failure["rule"]) == (verdict, rule)
    assert failure["reproduction"] in run.stdout
    script = shell.out / failure["reproduction"]
    assert shell.python(script, FAULT=fault).returncode != 0
    assert shell.python(script).returncode == 0


def test_a_valid_choice_fails_only_a_strict_run(shell):
    cases = "ops/maximum/*/form=method,values=zeros"
    run = shell.gradspec(*FAULTY, "--case", cases, FAULT="tie_goes_to_the_first")
    assert (run.returncode, shell.results()["summary"]["differs"]) == (0, 1)


@pytest.mark.parametrize(
    ("fault", "words"), [("dies_on_scalars", "Abort"), ("hangs_on_scalars", "no answer in 3")]
)
def test_a_crash_or_a_hang_costs_one_case(shell, fault, words):
    run = shell.gradspec(*FAULTY, "--case", "ops/acos/*/form=method", "--timeout", 3, FAULT=fault)
    results = shell.results()
    assert (run.returncode, results["complete"]) == (1, True)
    broken = [case for case in results["cases"] if case["verdict"] != "pass"]
    assert [case["id"] for case in broken] == ["ops/acos/t/form=method"]
    assert words in broken[0]["message"]
    assert results["cases"][-1]["verdict"] == "pass"
    assert shell.python(shell.out / results["failures"][0]["reproduction"], FAULT=fault).returncode


@pytest.mark.parametrize(
    ("choice", "cases"),
    [
        ("other_signs", "ops/linalg.svd/*/plain"),
        ("last_of_a_tie", "ops/kthvalue/*/*values=ties*"),
        ("other_random_numbers", "ops/normal_/*"),
    ],
)
def test_another_right_answer_passes(shell, choice, cases):
    run = shell.gradspec(*FAULTY, "--strict", "--case", cases, FAULT=choice)
    assert run.returncode == 0, run.stdout + run.stderr


def test_an_error_that_ruins_the_process_costs_no_other_case(shell):
    cases = ("--case", "ops/gather/*/invalid=index-*", "--case", "ops/sum/*/plain")
    run = shell.gradspec("run", "-n1", "--import", "asserting_device", *cases)
    assert run.returncode == 0, run.stdout
    assert shell.results()["cases"][0]["id"].endswith("invalid=index-out-of-range")


def test_a_backend_may_use_its_standard_streams(shell):
    run = shell.gradspec(*FAULTY, "--case", "ops/acos/*/form=method", FAULT="chatters")
    assert run.returncode == 0


def test_x_stops_at_the_first_failure(shell):
    run = shell.gradspec(*FAULTY, "-x", "--ops", "erf,exp", FAULT="gradient_doubled")
    results = shell.results()
    assert (run.returncode, results["complete"], results["summary"]["fail"]) == (1, False, 1)
    assert results["cases"][-1]["verdict"] == "fail"


@pytest.mark.slow
def test_on_pytorch_a_bug_a_gap_and_a_choice_are_told_apart(shell):
    globs = ["programs/*/column/*", "ops/erfinv/*/form=method", "ops/neg/*/form=method,overwrite=x"]
    options = [word for glob in globs for word in ("--case", glob)]
    run = shell.gradspec("run", "--import", "faulty_pytorch", *options)
    assert run.returncode == 1
    results = shell.results()

    def verdicts(prefix):
        return {case["verdict"] for case in results["cases"] if case["id"].startswith(prefix)}

    assert (verdicts("ops/erfinv"), verdicts("ops/neg")) == ({"unsupported"}, {"differs"})
    failures = [each for each in results["failures"] if each["verdict"] == "fail"]
    assert {each["cause"] for each in failures} == {"select"}
    script = shell.out / failures[0]["reproduction"]
    assert shell.python(script).returncode == 1
    script.write_text(script.read_text().replace("import faulty_pytorch\n", ""))
    assert shell.python(script).returncode == 0
