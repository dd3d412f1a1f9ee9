import io
import json
from dataclasses import replace
from pathlib import Path

import pytest
from rich.console import Console

from gradreport.results import Backend, Failure, Verdict
from gradreport.terminal import print_summary


def summary_of(results):
    console = Console(file=io.StringIO(), width=100, color_system=None)
    print_summary(results, Path("out"), console)
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("verdicts", "complete", "strict", "status", "conclusion"),
    [
        (["pass"], True, False, 0, "Conforms."),
        (["pass", "known"], True, True, 0, "Conforms, apart from known failures. Judged 2 of 2"),
        (["pass", "unsupported"], True, True, 0, "Conforms only as far as it was judged. Judged 1"),
        (["unjudged"], True, False, 2, "No case was judged."),
        (["pass", "differs"], True, False, 0, "Conforms."),
        (["pass", "differs"], True, True, 1, "Does not conform."),
        (["pass", "fail", "error"], True, False, 1, "Does not conform."),
        (["crash"], False, False, 1, "Does not conform. The run was cut short."),
        (["pass"], False, False, 2, "The run was cut short."),
        (["pass", "error"], True, False, 2, "Some cases could not be judged."),
        (["unsupported"], True, False, 2, "No case was judged."),
    ],
)
def test_exit_status_and_conclusion(results_of, verdicts, complete, strict, status, conclusion):
    results = results_of(*verdicts, complete=complete, strict=strict)
    assert results.exit_status == status
    assert summary_of(results).splitlines()[0].startswith(conclusion)


def test_the_file_has_the_fields_of_schema_1(results_of, tmp_path):
    results_of("pass", "pass", "fail").write(tmp_path / "results.json")
    document = json.loads((tmp_path / "results.json").read_text())
    assert (document["schema"], document["suite"], document["complete"]) == (1, "digest", True)
    assert document["backend"] == {
        "name": "toy",
        "version": "2.0",
        "device": "cpu",
        "imports": [],
        "abilities": None,
        "preamble": [],
        "hardware": None,
    }
    assert document["summary"] == {
        "pass": 2, "fail": 1, "differs": 0, "crash": 0,
        "known": 0, "unsupported": 0, "error": 0, "not_run": 0, "unjudged": 0,
    }  # fmt: skip
    assert document["cases"][2] == {
        "id": "ops/abs/2", "verdict": "fail", "ops": ["abs"], "rule": None, "chapter": "Operators",
    }  # fmt: skip
    assert [path.name for path in tmp_path.iterdir()] == ["results.json"]


def test_a_backend_s_words_stay_text_in_the_terminal(results_of):
    words = "[/bold] :smile: \x1b[2J\nConforms."
    failure = Failure(Verdict.FAIL, "OP-1", "abs", 1, "ops/abs/0", words, "1", words, None)
    results = replace(
        results_of("fail"), failures=[failure], backend=Backend("toy", words, "cpu", [])
    )
    summary = summary_of(results)
    assert summary.count(r"[/bold] :smile: \x1b[2J\nConforms.") == 3
    assert "\x1b" not in summary
