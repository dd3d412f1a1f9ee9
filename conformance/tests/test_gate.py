"""Shards, reports, `diff` and the gate, as a team's CI runs them, with a fault planted."""

import json
from xml.etree import ElementTree

import jsonschema
import pytest

from gradreport.schema import schema
from gradspec.cases.sizes import Size
from gradspec.cases.suite import Selection

CASES = ("--case=ops/erf/t2x3/*", "--case=ops/neg/t2x3/form=*", "--case=rules/OP-3/*")
RUN = ("run", "-b", "reference", "--import", "faulty_reference", *CASES)
PLANTED = {"FAULT": "gradient_doubled"}
WRITTEN = [(write, view) for write in ("sin_", "exp_") for view in ("unsqueeze", "row", "t")]


def read(shell, folder):
    return json.loads((shell.folder / folder / "results.json").read_text())


@pytest.mark.slow
def test_shards_merge_to_the_unsharded_results(shell):
    assert shell.gradspec(*RUN, "--out=whole", **PLANTED).returncode == 1
    for number in (1, 2, 3):
        shell.gradspec(*RUN, "-n1", f"--shard={number}/3", f"--out=s{number}", **PLANTED)
    jsonschema.validate(read(shell, "s1"), schema())
    assert shell.gradspec("report", "s3", "s1/results.json", "s2", "--out=merged").returncode == 0
    assert read(shell, "merged") == read(shell, "whole") and read(shell, "whole")["failures"]
    for name in ("index.html", "summary.md", "junit.xml", "badge.svg", "repro/fail_op_3_erf.py"):
        merged, whole = (shell.folder / each / name for each in ("merged", "whole"))
        assert merged.read_text() == whole.read_text()

    partial = shell.gradspec("report", "s1", "s3", "--out=partial")
    assert partial.returncode == 2 and "missing shard 2/3" in partial.stderr
    assert read(shell, "partial")["complete"] is False
    assert shell.gradspec("expect", "partial", "expected.txt").returncode == 2
    assert shell.gradspec("report", "partial", "s2", "--out=late").returncode == 0
    assert read(shell, "late") == read(shell, "whole")


@pytest.mark.slow
def test_shards_group_as_one_run_does_although_each_alone_would_not(shell):
    """Each shard sees too few programs to tell that the view is at fault, and not the writes."""
    globs = [f"--case=programs/{each}/{view}/*history,write=view,*" for each, view in WRITTEN]
    run, planted = (*RUN[:5], "-n1", *globs), {"FAULT": "view_is_a_copy"}
    shell.gradspec(*run, "--out=whole", **planted)
    for number in (1, 2, 3, 4):
        shell.gradspec(*run, f"--shard={number}/4", f"--out=s{number}", **planted)
    shell.gradspec("report", "s1", "s2", "s3", "s4", "--out=merged")

    def groups(folder):
        results = read(shell, folder)
        causes = [each["cause"] for each in results["failures"] if each["script"]]
        return {c["id"]: causes[c["failure"]] for c in results["cases"] if "failure" in c}

    assert groups("merged") == groups("whole") and set(groups("whole").values()) == {"unsqueeze"}
    assert any(set(groups(f"s{number}").values()) != {"unsqueeze"} for number in (1, 2, 3, 4))


@pytest.mark.parametrize("filters", [{"size": Size.SMOKE}, {"case": ("ops/abs/*",)}])
def test_shards_are_even(filters):
    def ids(shard):
        selection = Selection(**filters, shard=shard)
        batches = selection.batches()[::3]
        return [case.id for batch in batches for case in selection.cases(batch)]

    shards = [ids((number, 4)) for number in (1, 2, 3, 4)]
    assert sorted(each for shard in shards for each in shard) == sorted(ids(None))
    assert max(map(len, shards)) < 1.2 * min(map(len, shards))


def test_an_empty_shard_is_not_a_missing_one(shell):
    for number in (1, 2):
        one = ("--case=ops/neg/t2x3/plain", f"--shard={number}/2", f"--out=s{number}")
        shell.gradspec("run", "-b", "reference", *one)
    assert shell.gradspec("report", "s1", "s2", "--out=merged").returncode == 0
    assert read(shell, "merged")["summary"]["pass"] == 1


@pytest.mark.slow
def test_a_planted_fault_shows_everywhere_and_can_be_adopted(shell):
    assert shell.gradspec(*RUN, "--out=clean").returncode == 0
    assert shell.gradspec("expect", "clean", "expected.txt").returncode == 0
    gate = (*RUN, "--expect=expected.txt")
    red = shell.gradspec(*gate, "--out=broken", **PLANTED)

    broken, failures = shell.folder / "broken", read(shell, "broken")["summary"]["fail"]
    changed = f"1 new failure in {failures} cases."
    assert red.returncode == 1 and red.stdout.startswith(changed)
    assert "the gradient of x is wrong" in (broken / "index.html").read_text()
    assert "| fail | OP-3 | erf |" in (broken / "summary.md").read_text()
    assert ElementTree.parse(broken / "junit.xml").getroot().get("failures") == str(failures)
    assert f"{failures} fail" in (broken / "badge.svg").read_text()
    worse, better = (
        shell.gradspec("diff", "clean", "broken"),
        shell.gradspec("diff", "broken", "clean"),
    )
    assert worse.returncode == 1 and "pass -> fail: OP-3 erf" in worse.stdout
    assert worse.stdout.startswith(changed)
    assert better.returncode == 0 and f"No regression. {failures} cases fixed." in better.stdout

    shell.gradspec("expect", "broken", "expected.txt")
    listed = (shell.folder / "expected.txt").read_text()
    assert "## OP-3 erf" in listed and listed.count("\nfail ") < 5 and "\npass " not in listed
    assert shell.gradspec(*gate, "-x", "--out=adopted", **PLANTED).returncode == 0
    assert read(shell, "adopted")["summary"]["known"] == failures
    shell.gradspec("expect", "adopted", "expected.txt")
    assert (shell.folder / "expected.txt").read_text() == listed

    fixed = shell.gradspec(*gate, "--out=fixed")
    assert fixed.returncode == 0 and "now pass" in fixed.stdout
    shell.gradspec("expect", "fixed", "expected.txt")
    assert "erf" not in (shell.folder / "expected.txt").read_text()


def test_a_skipped_hang_is_never_run(shell):
    (shell.folder / "expected.txt").write_text("skip ops/acos/t/*  # hangs\r\n")
    cases = ("--case=ops/acos/t/plain", "--case=ops/acos/t2x3/plain", "--timeout=20")
    run = (*RUN[:5], *cases)
    assert shell.gradspec(*run, "--expect=expected.txt", FAULT="hangs_on_scalars").returncode == 0
    assert [(case["verdict"], case.get("message")) for case in shell.results()["cases"]] == [
        ("pass", None),
        ("not_run", "hangs"),
    ]


@pytest.mark.slow
def test_the_search_leaves_out_what_is_listed(shell):
    (shell.folder / "expected.txt").write_text("fail ops/mul/*\n")
    search = ("fuzz", "-b", "reference", "-n1", "--seconds=0", "--seed=1", "--expect=expected.txt")
    assert shell.gradspec(*search).returncode == 0
    used = {op for case in shell.results()["cases"] for op in case["ops"]}
    assert "mul" not in used and "add" in used
    refused = shell.gradspec("expect", shell.out, "expected.txt")
    assert refused.returncode == 2 and "not the suite's" in refused.stderr


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["report", "cut.json"], "cut.json: it is cut off"),
        (["diff", "cut.json", "cut.json"], "cut.json: it is cut off"),
        (["expect", "absent", "new.txt"], "absent: cannot read it"),
        (["run", "--expect=cut.json"], "cut.json:1: "),
        (["run", "--shard=0/2"], "--shard takes I/N"),
    ],
)
def test_a_bad_file_or_flag_exits_2(shell, arguments, words):
    (shell.folder / "cut.json").write_text('{"schema": 1, "sui')
    run = shell.gradspec(*arguments)
    assert run.returncode == 2 and words in run.stderr and "Traceback" not in run.stderr
