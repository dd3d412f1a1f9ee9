"""The page in headless Chromium, as a file and with no network: `tox -e page`."""

import re
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from gradreport.comparison import Comparison, chapter_of
from gradreport.page import page as render
from gradreport.results import Verdict
from gradspec.spec.for_page import spec_for_page

_STRAY = "blamed on another"


@pytest.fixture(scope="session")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture(scope="session")
def write_page(tmp_path_factory):
    """From a `Comparison`, or from the results of runs."""
    spec = spec_for_page()

    def write(*runs):
        comparison = runs[0]
        if not isinstance(comparison, Comparison):
            comparison = Comparison.of({Path(str(n)): each for n, each in enumerate(runs)})
        path = tmp_path_factory.mktemp("page") / "index.html"
        path.write_text(render(comparison, spec), "utf-8")
        return path

    return write


@pytest.fixture
def open_page(browser):
    """The test fails if the page raises, logs or asks for anything."""
    complaints, contexts = [], []

    def open_file(path, address="", **options):
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda sent: path.as_uri() in sent.url or complaints.append(sent.url))
        page.goto(path.as_uri() + address)
        return page

    yield open_file
    for context in contexts:
        context.close()
    assert not complaints


@pytest.fixture(scope="session")
def assert_views_agree():
    """Holds what each view says of each run to the cases of its results."""

    def check(page, comparison):
        for column in comparison.columns:
            _check_scores(page, column)
            _check_failures(page, column)
            rows = _check_grid(page, column, "map", lambda case: case.id.split("/")[1])
            _check_grid(page, column, "chapters", chapter_of)
            _check_gaps(page, column)
            _check_pages(page, column, rows)

    return check


def _visit(page, **state):
    page.evaluate("state => { location.hash = new URLSearchParams(state) }", state)


def _counts(text):
    """From words such as `1,200 pass, 3 fail`."""
    found = re.findall(r"(\d[\d,]*) ([a-z][a-z ]*[a-z])", text)
    return Counter({name: int(count.replace(",", "")) for count, name in found})


def _verdicts(cases):
    return Counter(case.verdict.value.replace("_", " ") for case in cases)


def _cells(page, within="#view"):
    """For each cell with cases: its row, its own counts, those from elsewhere, and its classes."""
    read = """all => all.map(a => [
        a.closest("tr").cells[0].firstChild.textContent, a.ariaLabel, a.parentNode.className])"""
    for name, label, classes in page.locator(f"{within} td a").evaluate_all(read):
        parts = label.rpartition(": ")[2].split("; ")
        elsewhere = parts.pop().removesuffix(" elsewhere") if "elsewhere" in parts[-1] else ""
        yield name, _counts("".join(parts)), _counts(elsewhere), classes.split()


def _show_all(page):
    """The buttons that one reveals come with the next round."""
    while page.locator(".more").evaluate_all("all => all.map(each => each.click()).length"):
        pass


def _check_scores(page, column):
    _visit(page, view="scores", backend=column.label)
    assert _counts(", ".join(page.locator(".card .tag").all_inner_texts())) == _verdicts(
        column.cases
    )
    figures = [column.score.correctness, f"{column.score.judged:,}", f"{column.operators:,}"]
    assert page.locator(".figures b").all_inner_texts() == figures


def _check_failures(page, column):
    _visit(page, view="failures", backend=column.label)
    _show_all(page)
    texts = page.locator(".failures .count").all_text_contents()
    listed = [_counts(each.rpartition(", ")[2]).total() for each in texts]
    assert sorted(listed) == sorted(each.count for each in column.failures.values())


def _check_grid(page, column, view, name_of):
    _visit(page, view=view, backend=column.label)
    members, shown = defaultdict(list), defaultdict(Counter)
    for case in column.cases:
        members[name_of(case)].append(case)
    cells = list(_cells(page))
    for name, own, elsewhere, classes in cells:
        shown[name] += own
        assert "pass" not in classes or not (elsewhere or own.keys() & {"fail", "crash", _STRAY})
    assert {name for name, own in shown.items() if own} == members.keys()
    for name, cases in members.items():
        wanted = _verdicts(cases)
        assert not shown[name] - wanted - Counter({_STRAY: len(cases)}), name
        assert (shown[name].total(), shown[name]["pass"]) == (len(cases), wanted["pass"]), name
    return cells


def _check_gaps(page, column):
    _visit(page, view="gaps", backend=column.label)
    _show_all(page)
    tags = page.locator(".gap .tag[title]").all_text_contents()
    left_out = [case for case in column.cases if not case.verdict.is_judged]
    assert sum(map(_counts, tags), Counter()) == _verdicts(left_out)


def _check_pages(page, column, cells):
    """The rows of its most harmful failures: the heat map, the modes and the dtypes sum alike."""
    worst = [each for each in column.failures.values() if each.verdict is not Verdict.ERROR][:2]
    for failure in worst:
        for row in {"/".join(failure.case.split("/")[:2]), f"rules/{failure.rule}"}:
            _visit(page, about=row, backend=column.label)
            in_map = [each[1:3] for each in cells if each[0] == row.partition("/")[2]]
            for key in ("mode", "dtype") if in_map else ():
                split = list(_cells(page, f"[aria-label='By {key}']"))
                assert tuple(sum((each[n] for each in split), Counter()) for n in (1, 2)) in in_map
