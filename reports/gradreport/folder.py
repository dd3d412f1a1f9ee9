"""The folder that a run or a report leaves behind."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
from dataclasses import replace
from pathlib import Path

from .badge import badge
from .comparison import Comparison
from .files import FileError, write_text
from .junit import junit
from .owning import SIGNATURE, is_ours, require_ours
from .page import page
from .page.spec import Spec
from .results import Failure, Results
from .scripts import JAVASCRIPT, MARK, PYTHON, language_of
from .summary import summary

_REPRODUCTIONS = "repro"
_NO_RESULT = (
    "The last run in this folder could not start, or has not finished. If a results.json is here, "
    "it may be an earlier run's, and `gradspec report` makes its reports again."
)
_WITHDRAWN = {
    "badge.svg": '<svg xmlns="http://www.w3.org/2000/svg" width="124" height="20" role="img" '
    'font-family="Verdana,DejaVu Sans,sans-serif" font-size="11"><title>gradspec: no result</title>'
    '<rect width="124" height="20" fill="#57606a"/>'
    '<text x="7" y="14" fill="#fff">gradspec: no result</text></svg>',
    "summary.md": f"# gradspec: no result\n\n{_NO_RESULT}\n",
    "junit.xml": '<testsuites name="gradspec" tests="1" failures="0" errors="1">'
    '<testsuite name="gradspec" tests="1" failures="0" errors="1">'
    f'<testcase classname="gradspec" name="the run as a whole"><error message="{_NO_RESULT}"/>'
    "</testcase></testsuite></testsuites>",
    "index.html": f"<!doctype html><title>gradspec: no result</title><p>{_NO_RESULT}</p>",
}


def withdraw_reports(out: Path) -> None:
    """Keeps an earlier run's reports from passing for the next one's. Its results stay."""
    for name, text in _WITHDRAWN.items():
        if is_ours(path := out / name):
            try:
                # In place, which works even in a folder that takes no new file.
                path.write_text(f"{text}\n{SIGNATURE}\n", encoding="utf-8")
            except OSError:
                _remove(path)


def write_run(out: Path, results: Results, keep: Path | None = None) -> Results:
    """Writes `results.json`, and replaces the reproductions of earlier runs, except `keep`."""
    require_ours(out)
    for _, suffix, comment in (PYTHON, JAVASCRIPT):
        for old in (out / _REPRODUCTIONS).glob(f"*{suffix}"):
            with contextlib.suppress(OSError):  # What cannot be read is not ours.
                is_marked = old.read_bytes().startswith(f"{comment} {MARK}".encode())
                if is_marked and not (keep and old.samefile(keep)):
                    _remove(old)
    results = replace(results, failures=[_with_file(each, out) for each in results.failures])
    results.write(out / "results.json")
    return results


def write_reports(out: Path, comparison: Comparison, spec: Spec) -> None:
    require_ours(out)
    reports = {
        "index.html": page(comparison, spec),
        "summary.md": summary(comparison),
        "junit.xml": junit(comparison),
        "badge.svg": badge(comparison),
    }
    for name, text in reports.items():
        write_text(out / name, f"{text}{SIGNATURE}\n")


def _remove(path: Path) -> None:
    try:
        path.unlink()
    except OSError as error:
        cause = f"it is an earlier run's, and cannot be replaced: {error.strerror}"
        raise FileError(path, cause) from None


def _with_file(failure: Failure, out: Path) -> Failure:
    if not failure.script:
        return replace(failure, reproduction=None)
    words = "_".join(filter(None, [failure.verdict.value, failure.rule, failure.cause]))
    stem = f"{_REPRODUCTIONS}/{re.sub('[^a-z0-9_]+', '_', words.lower())[:80]}"
    stems = itertools.chain([stem], (f"{stem}_{each}" for each in itertools.count(2)))
    names = (each + language_of(failure.script).suffix for each in stems)
    name = next(each for each in names if not os.path.lexists(out / each))
    write_text(out / name, failure.script)
    return replace(failure, reproduction=name)
