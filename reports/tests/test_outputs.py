from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from gradreport.badge import badge
from gradreport.comparison import Comparison
from gradreport.files import FileError
from gradreport.folder import write_run
from gradreport.junit import junit
from gradreport.merging import missing_shards, runs_of
from gradreport.results import Backend, Failure, Harm, Shard, Verdict
from gradreport.scores import Score
from gradreport.summary import summary

HOSTILE = "<img src=x onerror=alert(1)> ]]> **b** _i_ `c` [l](http://x) | a"
HOSTILE += "\n# h \x1b[2J \x00 \ud800 &amp;"


def side_by_side(*runs):
    return Comparison.of({Path(str(number)): each for number, each in enumerate(runs)})


def failure(verdict="fail", harm=None, words="wrong", **fields):
    return Failure(
        Verdict(verdict),
        words,
        words,
        1,
        "ops/abs/0",
        words,
        words,
        words,
        None,
        harm=harm,
        **fields,
    )


def test_only_a_pass_is_a_pass_and_coverage_stands_beside_it(results_of):
    score = Score.of(results_of("pass", "known", "differs", "fail", "unsupported").cases)
    assert (score.correctness, score.coverage) == ("25%", "80%")
    assert Score.of(results_of(*["pass"] * 9999, "fail").cases).correctness == "99.9%"
    assert Score.of(results_of("unsupported").cases).correctness == "none"


@pytest.mark.parametrize("render", [summary, badge, junit])
@pytest.mark.parametrize(
    "fields, word",
    [
        ({"selection": {"smoke": True}}, "smoke"),
        ({"selection": {"ops": ["abs"]}}, "filtered"),
        ({"complete": False}, "incomplete"),
        ({"shard": Shard([1], 2)}, "shard"),
    ],
)
def test_a_partial_run_says_so(results_of, render, fields, word):
    assert word in render(side_by_side(results_of("pass", **fields)))
    assert word not in render(side_by_side(results_of("pass")))


def test_runs_of_different_suites_keep_all_their_cases_and_say_so(results_of):
    newer = results_of("pass", "pass", "fail", suite="newer")
    comparison = side_by_side(results_of("pass", "fail"), newer)
    assert [column.score.correctness for column in comparison.columns] == ["50%", "66.6%"]
    assert "different suites" in summary(comparison)
    assert len({column.label for column in comparison.columns}) == 2


def test_failures_are_ordered_by_harm(results_of):
    worst_first = [
        failure("fail", Harm.WRONG),
        failure("fail", Harm.UNGUARDED),
        failure("crash", Harm.CRASH),
        failure("fail", Harm.RAISES),
        failure("known", Harm.WRONG),
        failure("differs", Harm.CONVENTION),
    ]
    results = results_of("differs", failures=worst_first[::-1])
    results.cases[0].failure = 0
    results = results.in_order_of_harm()
    assert results.failures == worst_first and results.cases[0].failure == 5


def test_junit_counts_what_the_gate_counts(results_of):
    results = results_of("pass", "fail", "crash", "known", "differs", "unsupported", "error")
    counts = ElementTree.fromstring(junit(side_by_side(results))).attrib
    assert [counts[name] for name in ("tests", "failures", "errors", "skipped")] == list("7213")
    strict = ElementTree.fromstring(junit(side_by_side(replace(results, strict=True))))
    assert strict.attrib["failures"] == "3"
    cut_short = ElementTree.fromstring(junit(side_by_side(results_of("pass", complete=False))))
    assert cut_short.attrib["errors"] == "1"


def test_a_backends_words_stay_text(results_of, tmp_path):
    failures = [failure(words=HOSTILE, script="x = '''\n```\n# h\n'''")]
    results = results_of("fail", backend=Backend(HOSTILE, HOSTILE, HOSTILE), failures=failures)
    results.cases[0].failure, results.cases[0].message = 0, HOSTILE
    plain = results_of("fail", failures=[failure(script="x")])
    plain.cases[0].failure = 0

    def structure(results):
        tokens = MarkdownIt("commonmark").enable("table").parse(summary(side_by_side(results)))
        return [
            (each.type, [c.type for c in each.children or [] if c.type != "text"])
            for each in tokens
        ]

    assert structure(results) == structure(plain)
    for render in (junit, badge):
        tree = ElementTree.fromstring(render(side_by_side(results, results)).encode())
        assert not any("img" in each.tag for each in tree.iter())
        assert "<img src=x" in repr([(each.text, each.attrib) for each in tree.iter()])
    written = write_run(tmp_path, results).failures[0].reproduction
    assert (tmp_path / written).parent == tmp_path / "repro" and (tmp_path / written).is_file()


def test_the_summary_stays_small(results_of):
    failures = [failure(words="<" * 100_000, script="x" * 100_000)] * 2000
    results = results_of(*["fail"] * 2000, failures=failures)
    for position, case in enumerate(results.cases):
        case.failure = position
    assert len(summary(side_by_side(*[results] * 10))) < 200_000


def test_a_missing_shard_leaves_the_run_incomplete_until_it_comes(results_of):
    shards = {
        Path(f"s{n}"): results_of({f"ops/abs/{n}": "pass"}, shard=Shard([n], 3)) for n in (1, 2, 3)
    }
    late = shards.pop(Path("s2"))
    (partial,) = runs_of(shards).values()
    assert missing_shards(partial) == ["2/3"] and partial.exit_status == 2
    (whole,) = runs_of({Path("a"): partial, Path("b"): late}).values()
    assert (whole.shard, whole.complete, len(whole.cases)) == (None, True, 3)


@pytest.mark.parametrize(
    "fields, cause",
    [
        ({"shard": Shard([1], 2)}, "it is shard 1, and so is a"),
        ({"shard": Shard([2], 3)}, "number of shards is 3"),
        ({"suite": "other"}, "its suite is other"),
        ({"selection": {"smoke": True}}, "its selection"),
    ],
)
def test_shards_of_different_runs_are_refused(results_of, fields, cause):
    first, second = (results_of("pass", shard=Shard([n], 2)) for n in (1, 2))
    with pytest.raises(FileError, match=f"^b: .*{cause}"):
        runs_of({Path("a"): first, Path("b"): replace(second, **fields)})
