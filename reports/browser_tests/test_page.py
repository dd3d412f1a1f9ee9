"""The page in headless Chromium, as a file and with no network: `tox -e page`."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from gradreport.comparison import Comparison
from gradreport.page import page as render
from gradreport.results import Backend, CaseResult, Failure, Harm, Results, Verdict
from gradspec.spec.rule_texts import rule_texts

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"><!-- $data"
SCRIPT = "import toy\nassert toy.tanh(1) < 1\n"
FAILURES = [
    Failure(Verdict.DIFFERS, "OP-5", "abs", 1, "ops/abs/zero", "another slope", "0", "1", None),
    Failure(
        *(
            Verdict.FAIL,
            "OP-4",
            "tanh",
            1,
            "ops/tanh/plain",
            "it is lost",
            "[-0.64]",
            HOSTILE,
            None,
        ),
        harm=Harm.WRONG,
        script=SCRIPT,
    ),
]


def run(name, *, broken=False, **fields):
    def case(case_id, verdict="pass", failure=None, message=None):
        chapter = "Operators: elementwise" if case_id.startswith("ops/") else "Views"
        rule = None if failure is None else FAILURES[failure].rule
        return CaseResult(case_id, Verdict(verdict), [], rule, chapter, message, failure)

    cases = [case("rules/VIEW-3/a"), case("ops/abs/plain"), case("ops/abs/zero", "differs", 0)]
    cases.append(case("ops/tanh/plain", "fail", 1) if broken else case("ops/tanh/plain"))
    cases.append(case("ops/cos/plain", "unsupported", message="there is no cosine"))
    usual = {"suite": "digest", "complete": True, "backend": Backend(name, "1.0", "cpu")}
    return Results(**usual | fields, failures=FAILURES, cases=cases)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "these tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, tmp_path):
    complaints, contexts = [], []

    def open_page(*runs, address="", **options):
        runs = runs or (run("good"), run("toy", broken=True, selection={"smoke": True}))
        comparison = Comparison.of({Path(str(n)): each for n, each in enumerate(runs)})
        (path := tmp_path / "index.html").write_text(render(comparison, rule_texts()), "utf-8")
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", complaints.append)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("request", lambda sent: path.as_uri() in sent.url or complaints.append(sent.url))
        page.goto(path.as_uri() + address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not complaints


def test_scores_say_how_much_was_run(show):
    card = show().locator(".card").last
    for words in ("Partial run: smoke", "50%correct", "80%of 5 judged", "1 unsupported"):
        expect(card).to_contain_text(words)


def test_unjudged_and_excused_cases_are_counted_apart(show):
    results = run("toy", broken=True)
    results.cases[1] = replace(results.cases[1], verdict=Verdict.UNJUDGED)
    results.cases[3] = replace(results.cases[3], verdict=Verdict.KNOWN, observed=Verdict.FAIL)
    for runs in ([results], [run("good"), results]):
        card = show(*runs).locator(".card").last
        for words in ("33.3%correct", "60%of 5 judged", "1 unjudged", "excused 1 case"):
            expect(card).to_contain_text(words)


def test_a_cell_leads_to_the_rule_the_values_and_a_script_to_copy(show):
    page = show(permissions=["clipboard-read", "clipboard-write"])
    page.get_by_label("tanh on toy: 1 fail").click()
    detail = page.get_by_role("dialog")
    expect(detail).to_contain_text("[-0.64]")
    detail.get_by_text("OP-4: The gradient can be differentiated").click()
    expect(detail.get_by_text("Mixed terms count")).to_be_visible()
    detail.get_by_role("button", name="Copy").click()
    expect(detail).to_contain_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == SCRIPT


def test_a_rules_row_shows_the_cases_that_break_it_and_a_cell_what_is_lacking(show):
    page = show()
    expect(page.get_by_label("OP-4 on toy: 1 fail")).to_have_text("✕ 1")
    page.get_by_label("cos on good").click()
    expect(page.get_by_role("dialog")).to_contain_text("there is no cosine")


def test_search_and_filters_narrow_the_rows(show):
    page = show()
    rows = page.locator("th[scope=row]")
    page.get_by_label("Search").fill("TANH")
    expect(rows).to_have_text(["tanh"])
    page.get_by_label("Search").fill("")
    page.get_by_label("Show").select_option("unsupported")
    expect(rows).to_have_text(["cos"])
    page.get_by_label("Show").select_option("broken")
    page.get_by_label("Backend").select_option(label="good")
    expect(page.get_by_role("status")).to_have_text("No row to show.")


def test_failures_come_by_harm_and_chapters_lead_to_their_rows(show):
    page = show(run("toy", broken=True))
    expect(page.locator(".failures b")).to_have_text(["OP-4 tanh", "OP-5 abs"])
    page.get_by_role("link", name="Chapters").click()
    page.get_by_label("Views on toy").click()
    expect(page.locator("th[scope=row]")).to_contain_text(["VIEW-3"])


def test_a_link_keeps_the_state_and_back_closes_a_detail(show):
    page = show()
    page.get_by_label("Search").fill("tanh")
    page.get_by_label("tanh on toy").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    again = show(address="#" + page.url.partition("#")[2])
    expect(again.get_by_role("dialog")).to_contain_text("tanh on toy")
    expect(again.locator("input")).to_have_value("tanh")
    page.go_back()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(show(address="#view=x&run=9&open=7:y&show=z").locator("table")).to_be_visible()


def test_the_keyboard_reaches_a_detail_and_comes_back(show):
    page = show()
    for key in ("/", "Tab", "Tab", "Tab", "ArrowDown", "ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_contain_text("tanh on toy")
    page.keyboard.press("Escape")
    expect(page.get_by_label("tanh on toy: 1 fail")).to_be_focused()
    expect(page).to_have_url(page.url.partition("#")[0] + "#view=map")


def test_a_backends_words_stay_text(show):
    named = replace(run("", broken=True), backend=Backend(HOSTILE, HOSTILE, HOSTILE))
    page = show(named, address="#open=0:1")
    expect(page.get_by_role("dialog")).to_contain_text(HOSTILE)
    expect(page.locator("h1")).to_contain_text(HOSTILE)
    assert page.locator("img").count() == 0 and page.title() != "owned"


@pytest.mark.parametrize("view", ["failures", "map", "chapters", "map&open=1:ops/tanh"])
def test_a_phone_needs_no_sideways_scrolling(show, view):
    page = show(address=f"#view={view}", viewport={"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("(({ scrollWidth, clientWidth }) => scrollWidth <= clientWidth)(detail)")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_verdict_can_be_read_in_light_and_dark(show, scheme):
    def luminance(colour):
        channels = [int(each) / 255 for each in colour[4:-1].split(",")]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    cases = [CaseResult(f"ops/{each.value}/0", each, [], None) for each in Verdict]
    page = show(
        replace(run("toy"), cases=cases, failures=[]), address="#view=map", color_scheme=scheme
    )
    styles = "all => all.map(getComputedStyle).map(each => [each.color, each.backgroundColor])"
    for colours in page.locator("td, body").evaluate_all(styles):
        text, ground = map(luminance, colours)
        assert (text / ground if scheme == "dark" else ground / text) >= 4.5
    assert len(set(page.locator("td").all_inner_texts())) == len(Verdict)


def test_the_page_does_not_grow_with_the_cases_that_pass(tmp_path):
    def size(cases_in_a_row):
        ids = (f"ops/op{row}/{each}" for row in range(300) for each in range(cases_in_a_row))
        big = replace(run("toy"), cases=[CaseResult(each, Verdict.PASS, [], None) for each in ids])
        return len(render(Comparison.of({Path(str(n)): big for n in range(10)}), {}))

    assert size(100) < 1.05 * size(1)
