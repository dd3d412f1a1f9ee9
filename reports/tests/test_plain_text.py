"""Files as Windows saves them, and words that a CI log would obey."""

import pytest

from gradreport.expectations import read_expectations
from gradreport.reading import read_results
from gradreport.text import printable


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-16-le", "utf-8-sig"])
def test_a_file_from_powershell_reads_like_a_clean_one(results_of, tmp_path, encoding):
    (results := results_of("pass", "fail")).write(path := tmp_path / "file")
    path.write_text(path.read_text(), encoding)
    assert read_results(path) == results
    path.write_text("fail ops/abs/*  # trop \u00e9loign\u00e9\n", encoding, newline="\r\n")
    (entry,) = read_expectations(path).entries
    assert (entry.pattern, entry.reason) == ("ops/abs/*", "trop \u00e9loign\u00e9")


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("::error::x", r"\::error::x"),
        ("a ::warning file=b::x", r"a \::warning file=b::x"),
        ("a##[group]b ##vso[task.complete]", r"a##\[group]b ##vso\[task.complete]"),
        ("aten::mul of x[:, ::2, ::-1]", "aten::mul of x[:, ::2, ::-1]"),
    ],
)
def test_a_command_to_ci_is_escaped_once(text, shown):
    assert printable(text) == printable(shown) == shown
