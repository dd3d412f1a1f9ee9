import itertools
from dataclasses import replace
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings, strategies

from gradreport.diff import compare
from gradreport.entries import Entry
from gradreport.expectations import Expectations, read_expectations
from gradreport.expecting import hidden_by_flaky, updated
from gradreport.files import FileError
from gradreport.scores import gate_notes
from gradreport.standing import Standing

CHOICES = ["dtype=mixed", "dtype=mixed-int", "form=out", "tracked=none", "values=zeros"]
IDS = [
    f"ops/{op}/{call}/{','.join(choices) or 'plain'}"
    for op in ("abs", "abs_of")
    for call in ("t2x3", "t")
    for count in range(3)
    for choices in itertools.combinations(CHOICES, count)
]
IDS += [f"{each}/mode=jvp" for each in IDS[::5]]
IDS += [f"programs/abs_/{view}/wide,write={to}" for view in ("t", "row") for to in ("base", "view")]
IDS += [f"rules/OP-{number}/{title}" for number in (1, 2) for title in ("abs_of", "t")]
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
verdicts = strategies.sampled_from(["pass", "fail", "raises", "crash", "unsupported", "not_run"])
# A verdict for each id that has some text, so that there are patterns to find.
runs = strategies.lists(
    strategies.tuples(
        strategies.sampled_from([*CHOICES, "abs_of", "/t/", "jvp", "rules", *IDS[::7]]), verdicts
    )
).map(lambda rules: {id: next((v for text, v in rules if text in id), "pass") for id in IDS})


@pytest.fixture
def parsed(tmp_path):
    def parse(text, **options):
        (tmp_path / "expected.txt").write_text(text, **options)
        return read_expectations(tmp_path / "expected.txt")

    return parse


def gated(results, expectations):
    return replace(results, cases=[expectations.applied(case) for case in results.cases])


@seeded
@given(runs, runs, strategies.sampled_from(["ops/neg/*", "*", "ops/abs/*values=*", "rules/OP-1/*"]))
def test_a_file_lists_its_run_exactly_and_a_second_update_changes_nothing(
    results_of, first, run, by_hand
):
    first = {id: verdict.replace("not_run", "pass") for id, verdict in first.items()}
    old = updated(Expectations([Entry(Standing.FAIL, by_hand)]), results_of(first))
    listed = updated(old, results_of(run))
    for case_id, verdict in run.items():
        entry = listed.entry_for(case_id)
        assert (entry.standing.value if entry else "pass") == verdict.replace("not_run", "skip")
    assert str(updated(listed, results_of(run))) == str(listed)


@seeded
@given(strategies.text("ab*", max_size=6), strategies.text("ab", max_size=6))
def test_patterns_match_as_globs_do(pattern, text):
    entry = Expectations([Entry(Standing.FAIL, pattern)]).entry_for(text)
    assert bool(entry) == fnmatchcase(text, pattern)


@pytest.mark.parametrize(
    "was, now, status",
    [
        ("pass", "fail", 1),
        ("pass", "unsupported", 1),
        ("pass", "differs", 0),
        ("differs", "raises", 1),
        ("raises", "fail", 1),
        ("fail", "raises", 0),
        ("fail", "fail", 0),
        ("fail", "crash", 1),
        ("fail", "unsupported", 1),
        ("fail", "pass", 0),
        ("crash", "fail", 1),
        ("unsupported", "unsupported", 0),
        ("unsupported", "fail", 1),
        ("unsupported", "pass", 0),
        ("unsupported", "known", 0),
    ],
)
def test_the_gate_and_diff_agree_on_what_is_worse(results_of, was, now, status):
    old, new = results_of("pass", was), results_of("pass", now)
    assert gated(new, updated(Expectations(), old)).exit_status == status
    assert compare(old, new, strict=False).exit_status == status


def test_diff_sees_through_an_expectations_file(results_of, parsed):
    hidden = gated(results_of("fail"), parsed("fail ops/*"))
    assert hidden.cases[0].verdict == "known"
    assert compare(results_of("pass"), hidden, strict=False).exit_status == 1
    assert compare(hidden, results_of("fail"), strict=False).exit_status == 0


def test_diff_vouches_for_nothing_that_it_could_not_compare(results_of):
    old = results_of("pass", "pass")
    assert compare(old, results_of("pass", complete=False), strict=False).exit_status == 2
    assert compare(old, results_of({"ops/neg/0": "fail"}), strict=False).exit_status == 2


def test_entries_that_now_pass_are_reported_unless_flaky(results_of, parsed):
    listed = parsed("fail ops/abs/0\nfail ops/abs/*\nflaky ops/abs/3\nflaky ops/abs/4")
    results = gated(results_of("pass", "pass", "fail", "pass", "crash"), listed)
    assert results.exit_status == 0
    assert list(gate_notes(results).values()) == [["ops/abs/0"], ["ops/abs/* (1 of 2 cases)"]]


def test_an_update_keeps_what_people_wrote(results_of, parsed):
    old = parsed(
        "# Ours\n\n"
        "# Ask the kernel team.\nfail ops/abs/0 # ticket 12\n"
        "fail ops/abs/1  # ticket 13\nfail ops/abs/2  # fixed by now\n"
        "flaky ops/abs/3  # a race\nskip ops/abs/4  # hangs\nfail ops/neg/*  # not in this run\n"
        "# The end\n"
    )
    assert str(updated(old, results_of("fail", "crash", "pass", "pass", "not_run"))) == (
        "# Ours\n\n"
        "# Ask the kernel team.\nfail        ops/abs/0  # ticket 12\n"
        "crash       ops/abs/1  # ticket 13\n"
        "flaky       ops/abs/3  # a race\nskip        ops/abs/4  # hangs\n"
        "fail        ops/neg/*  # not in this run\n\n# The end\n"
    )


def test_a_case_that_ends_in_an_error_keeps_its_entry(results_of, parsed):
    old = parsed("fail ops/abs/0  # ticket 12")
    assert updated(old, results_of("error", "error", "pass")).entries == old.entries


def test_an_unsupported_case_under_a_flaky_entry_is_pointed_out(results_of, parsed):
    results = results_of("unsupported", "unsupported")
    listed = updated(parsed("flaky ops/abs/0"), results)
    assert hidden_by_flaky(listed, results) == ["ops/abs/0"]


def test_a_backends_words_cannot_add_an_entry(results_of, parsed):
    results = results_of("fail")
    results.cases[0].message = "no\nskip *\r\u2028skip ops/*"
    (entry,) = parsed(str(updated(Expectations(), results))).entries
    assert entry.pattern == "ops/abs/0"


def test_a_file_as_people_save_it_reads_as_a_clean_one(parsed):
    clean = parsed("fail ops/abs/*  # why\nskip rules/VIEW-3/*\n").entries
    messy = "\n  FAIL\tops/abs/*\xa0#why  \n \n\nskip   rules/VIEW-3/*"
    assert parsed(messy, encoding="utf-8-sig", newline="\r\n").entries == clean


@pytest.mark.parametrize(
    "line, cause",
    [
        ("fial ops/neg/*", "'fial' is not one of the verdicts"),
        ("fail", "needs one case id"),
        ("fail ops/neg/* no time", "a reason goes after a #"),
        ("fail neg", "ids start with"),
        ("fail ops/neg", r"did you mean ops/neg/\*"),
        ("fail ops/neg/t2x3/", r"did you mean ops/neg/t2x3/\*"),
        ("fail ops/ne?/*", "only wildcard"),
        ("crash ops/abs/*", "line 1 has this pattern too"),
    ],
)
def test_a_mistake_is_named_by_file_and_line(parsed, line, cause):
    with pytest.raises(FileError, match=f"expected.txt:3: .*{cause}"):
        parsed(f"fail ops/abs/*\n\n{line}\n")


OLD_AND_NEW = ["ops/abs/t/plain", "ops/sinc/t/plain", "programs/in-place/sinc/inplace,plain/0"]


@pytest.mark.parametrize(
    ("text", "verdict", "breaking"),
    [
        ("", "unsupported", [True, False, False]),
        ("", "fail", [True] * 3),
        ("", "raises", [True] * 3),
        ("Edition 2  # since the upgrade", "unsupported", [True] * 3),
    ],
)
def test_a_case_that_is_newer_than_the_file_may_be_unsupported_and_no_worse(
    parsed, results_of, text, verdict, breaking
):
    results = gated(results_of(dict.fromkeys(OLD_AND_NEW, verdict)), parsed(text))
    assert [each.breaks_gate(strict=False) for each in results.cases] == breaking


def test_an_update_takes_the_edition_of_its_newest_case_and_never_goes_back(parsed, results_of):
    old, new = (results_of({each: "pass"}) for each in OLD_AND_NEW[:2])
    assert "edition" not in str(updated(parsed(""), old))
    text = str(updated(parsed("edition 1  # ours"), new))
    assert "edition     2  # ours" in text and str(updated(parsed(text), old)) == text


@pytest.mark.parametrize("text", ["edition", "edition 0", "edition two", "edition 2\nedition 2"])
def test_a_wrong_edition_is_named_with_its_line(parsed, text):
    with pytest.raises(FileError, match=r"expected.txt:\d.*(one number|this word too)"):
        parsed(text)
