from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from gradreport.comparison import Comparison
from gradreport.results import Backend, CaseResult, Failure, Harm, Results, Verdict

HOSTILE = "</script><img src=x onerror=\"document.title='owned'\"><!-- $data"
SCRIPT = "import toy\nassert toy.tanh(1) < 1\n"
WRITE = "programs/mul_/windows/0"
CLIPBOARD = ["clipboard-read", "clipboard-write"]


def failure(verdict, rule, cause, case, ops, **fields):
    harm = Harm.CONVENTION if verdict == "differs" else Harm.WRONG
    what = Verdict(verdict), rule, cause, 0, case, "it is lost", "[-0.64]", HOSTILE, None
    return Failure(*what, harm=harm, ops=ops, **fields)


FAILURES = [
    failure("fail", "OP-3", "tanh", "ops/tanh/t3/plain", ["tanh"], script=SCRIPT),
    failure("fail", "VIEW-3", "unfold", WRITE, ["clone", "mul", "unfold"]),
    failure("fail", "OP-1", "exp", "ops/exp/t3/plain", ["exp"]),
    failure("differs", "OP-5", "abs", "ops/abs/t3/values=zeros", ["abs"]),
]
# Each case of the broken backend that does not pass: its failure, and what is wrong.
BROKEN = {
    "ops/tanh/t3/plain": (0, "gradient"),
    "ops/tanh/t3/dtype=float16/mode=jvp": (0, "tangent"),
    "ops/softplus/t3/plain": (0, "gradient"),
    **{f"programs/mul_/windows/{n}": (1, "gradient") for n in range(3)},
    "ops/exp/t3/plain": (2, "value"),
    "ops/abs/t3/values=zeros": (3, "gradient"),
}
PASSING = [
    "rules/OP-3/a",
    "ops/pow/t3/plain",
    *(f"ops/{op}/t{n}/x=strided" for op in ("tanh", "unfold", "max") for n in range(12)),
    *(f"ops/{op}/t3/plain" for op in ("max.all", "amax", "relu", "mul", "add", "unfold.im2col")),
]
CHAPTERS = {"ops": "Operators: elementwise", "rules": "Operators", "programs": "Programs"}


def run(name, version="1.0", *, broken=(), **fields):
    def case(case_id):
        passing = CaseResult(case_id, Verdict.PASS, [], None, CHAPTERS[case_id.split("/")[0]])
        if case_id not in broken:
            return passing
        at, fact = BROKEN[case_id]
        shared = {name: getattr(FAILURES[at], name) for name in ("verdict", "rule", "harm")}
        return replace(passing, **shared, failure=at, errors={fact: 1})

    lacking = replace(case("ops/cos/t3/plain"), verdict=Verdict.UNSUPPORTED, message="no cosine")
    usual = {"suite": "digest", "complete": True, "backend": Backend(name, version, "cpu")}
    cases = [*map(case, [*BROKEN, *PASSING]), lacking]
    return Results(**usual | fields, failures=FAILURES, cases=cases)


def runs():
    return run("good"), run("toy", broken=BROKEN, selection={"smoke": True})


def history():
    return run("toy", "1.10", broken=["ops/tanh/t3/plain"]), run("toy", "1.9", broken=[WRITE])


@pytest.fixture(scope="module")
def usual_page(write_page):
    return write_page(*runs())


@pytest.fixture
def show(open_page, write_page, usual_page):
    def show_runs(*given, address="", **options):
        return open_page(write_page(*given) if given else usual_page, address, **options)

    return show_runs


def answer(page):
    """Each heading of the first answer, with the backends under it."""
    read = "all => all.map(line => [...line.querySelectorAll('dt, a')].map(e => e.textContent))"
    lines = page.locator(".answer").first.locator("> div").evaluate_all(read)
    return {heading: chips for heading, *chips in lines if chips}


def test_a_newcomer_finds_the_wrong_gradient_copies_its_script_and_sends_a_link(show):
    page = show(permissions=CLIPBOARD)
    page.get_by_label("Search").fill("torch.tanh")
    assert answer(page) == {
        "Wrong gradient": ["✕ toy 2 of 14"],
        "No fault found": ["✓ good 14 cases"],
    }
    page.get_by_role("link", name="toy 2 of 14").click()
    detail = page.get_by_role("dialog")
    detail.get_by_text("OP-3: The gradient is the derivative").click()
    expect(detail.locator(".rule")).to_be_visible()
    copied = []
    for name in ("Copy script", "Copy link"):
        detail.get_by_role("button", name=name).click()
        expect(detail.locator(":focus")).to_have_text("Copied")
        copied.append(page.evaluate("navigator.clipboard.readText()"))
    assert copied[0] == SCRIPT
    again = show(address="#" + copied[1].partition("#")[2])
    expect(again.get_by_role("dialog")).to_contain_text("[-0.64]")
    expect(again.get_by_label("Search")).to_have_value("torch.tanh")


def test_every_view_counts_the_same_cases(show, assert_views_agree):
    given = [run("good"), run("toy", "0.9", broken=[WRITE]), run("toy", broken=BROKEN)]
    comparison = Comparison.of({Path(str(n)): each for n, each in enumerate(given)})
    assert_views_agree(show(comparison), comparison)


def test_scores_say_how_much_was_run(show):
    results = run("toy", broken=BROKEN, selection={"smoke": True})
    results.cases[-2] = replace(results.cases[-2], verdict=Verdict.UNJUDGED)
    results.cases[0] = replace(results.cases[0], verdict=Verdict.KNOWN, observed=Verdict.FAIL)
    card = show(run("good"), results).locator(".card").last
    for words in ("Smoke size", "84.3%correct", "51judged, of 53", "1 unjudged", "excused 1"):
        expect(card).to_contain_text(words)
    expect(show(results).locator("#verdict")).to_contain_text("Judged 51 of 53 cases")


def test_thin_evidence_does_not_look_like_proof(show):
    page = show(address="#view=map")
    ground = "a => getComputedStyle(a.parentNode).backgroundColor"
    thin, ample = (page.get_by_label(f"{op} on good").first for op in ("pow", "tanh"))
    assert thin.inner_text() == "✓ 1" and thin.evaluate(ground) != ample.evaluate(ground)
    thin.click()
    assert answer(page) == {"Too few cases to tell": ["✓ good 1 case"]}


def test_a_wrong_value_is_not_called_a_wrong_gradient(show):
    page = show(address="#about=ops/exp&backend=toy")
    assert answer(page) == {"Wrong value": ["✕ toy 1 of 1"]}
    page = show(address="#view=failures")
    page.get_by_label("Outcome").select_option("wrong gradient")
    expect(page.locator(".failures b")).to_have_text(["tanh", "unfold"])


def test_a_row_that_is_blamed_or_broken_elsewhere_is_never_green(show):
    page = show(address="#view=map")
    expect(page.get_by_label("unfold on toy")).to_have_text("✕ +3✓ 12")
    expect(page.get_by_label("OP-3 on toy")).to_have_text("✕ +3✓ 1")
    page.get_by_label("Outcome").select_option("pass")
    expect(page.get_by_label("unfold on toy")).to_have_text("✕ +3✓ 12")
    page.go_back()
    page.get_by_role("link", name="Chapters").click()
    expect(page.get_by_label("Views on toy")).to_have_text("✕ +3")
    page.get_by_label("Views on toy").click()
    expect(page.locator("th[scope=row] a")).to_have_text(["VIEW-3"])


def test_a_guess_is_called_one(show):
    page = show(address="#about=ops/unfold&backend=toy")
    assert answer(page) == {"Suspected": ["✕ toy in 3 other cases"]}
    page.locator(".failures a").click()
    expect(page.get_by_role("dialog")).to_contain_text(
        "Probably unfold. The script uses clone, mul"
    )


def test_a_cell_opens_no_failure_of_another_operator(show):
    page = show(address="#view=map")
    expect(page.get_by_label("softplus on toy")).to_have_text("→ 1/1")
    page.get_by_label("softplus on toy").click()
    expect(page.locator("#view")).to_contain_text("1 case, probably by tanh")
    expect(page.locator(".failures")).to_have_count(0)


def test_a_search_finds_an_operator_by_any_spelling(show):
    page = show()
    spellings = {
        "max": ["max", "max.all"],
        "torch.max": ["max", "max.all"],
        "F.relu": ["relu"],
        "torch.nn.functional.unfold": ["unfold.im2col"],
        "Tensor.unfold": ["unfold"],
        "mul_": ["mul"],
        "Tensor.add": ["add"],
        "aten::add.Tensor": ["add"],
        "view-3": ["VIEW-3"],
        "is lost": ["abs", "exp", "softplus", "tanh", "mul_"],
    }
    for typed, rows in spellings.items():
        page.get_by_label("Search").fill(typed)
        assert page.locator("th[scope=row] a").all_inner_texts() == rows, typed


def test_what_was_not_judged_gets_an_honest_answer(show):
    page = show(address="#view=failures&backend=toy")
    for typed, heading in (("cos", "Not judged"), ("sinh", "Not run")):
        page.get_by_label("Search").fill(typed)
        assert list(answer(page)) == [heading]
        expect(page.get_by_role("status")).to_have_text("No such case was judged.")
    page.get_by_label("Search").fill("jnp.power")
    expect(page.locator("#answer")).to_contain_text("no operator or rule named “jnp.power”")
    expect(page.locator("#answer").get_by_role("link", name="pow", exact=True)).to_be_visible()
    page.get_by_label("Search").fill("")
    page.get_by_role("link", name="Not judged").click()
    expect(page.locator(".gap").last).to_have_text("∅ 1 unsupported no cosinecos")


def test_an_operators_page_has_its_modes_its_dtypes_and_its_definition(show):
    page = show(address="#about=ops/tanh")
    expect(page.get_by_label("Definition")).to_contain_text("The gradient of input")
    expect(page.get_by_label("toy in vjp")).to_have_text("✕ 1/13✕ +1")
    page.get_by_label("toy in float16").click()
    assert answer(page) == {"Wrong gradient": ["✕ toy 1 of 1"]}
    page.get_by_label("Remove the filter by backend").click()
    expect(page.get_by_label("good in jvp")).to_have_text("✓ 1")


def test_runs_of_one_backend_show_the_trend_and_can_stand_side_by_side(show):
    page = show(*history())
    expect(page.locator("tbody tr")).to_have_text(
        ["toy 1.9full run98%521", "toy 1.10full run98%52111"]
    )
    expect(page.locator("dl > div")).to_have_text(
        [
            "Regressionstanh: it is lost 1 case, from pass to fail",
            "Fixesprograms/mul_ 1 case, from fail to pass",
        ]
    )
    page.get_by_role("link", name="Heat map").click()
    expect(page.locator("thead th")).to_have_text(["Operator or rule", "toy 1.10"])
    page.go_back()
    page.get_by_role("link", name="side by side").click()
    expect(page.locator("thead th")).to_have_text(["Operator or rule", "toy 1.9", "toy 1.10"])


def test_a_joined_column_states_each_part(show):
    whole = run("toy")
    cases = [replace(each, id=f"{each.id}/mode=vmap") for each in whole.cases[2:5]]
    other = replace(whole, cases=cases, selection={"standard": True, "mode": ["vmap"]})
    page = show(run("good", suite="older"), whole, other)
    for words in ("Full run (suite digest", "Standard size; filtered by --mode vmap", "of 56"):
        expect(page.locator(".card").last).to_contain_text(words)
    expect(page.locator("#view")).to_contain_text("different suites")


def test_back_and_forward_retrace_filters_and_details(show):
    page = show(address="#view=failures")
    items, detail = page.locator(".failures a"), page.get_by_role("dialog")
    page.get_by_label("Dtype", exact=True).select_option("float64")
    page.get_by_label("Search").press_sequentially("tanh")
    items.click()
    detail.get_by_role("button", name="Close").click()
    page.wait_for_url(lambda url: "failure=" not in url)
    page.go_back()
    expect(detail).to_be_visible()
    page.go_back()
    expect(detail).to_be_hidden()
    page.go_back()
    expect(items).to_have_count(4)
    expect(page.get_by_label("Search")).to_have_value("")
    page.go_back()
    expect(page.get_by_label("Dtype", exact=True)).to_have_value("")
    page.go_forward()
    expect(page.get_by_label("Dtype", exact=True)).to_have_value("float64")


def test_a_stale_link_still_opens(show):
    page = show(address="#view=x&backend=gone&show=z&mode=constructor&failure=y&of=toy")
    expect(page.get_by_role("dialog")).to_contain_text("No such failure")
    expect(page.locator(".card")).to_have_count(2)
    expect(show(address="#about=ops/gone").locator(".notice")).to_contain_text("no “gone”")
    page = show(*history(), address="#failure=ops/tanh/t3/plain&of=toy")
    expect(page.get_by_role("dialog")).to_contain_text("tanh on toy 1.10")


def test_the_keyboard_reaches_a_script_and_comes_back(show):
    page = show()
    page.keyboard.press("/")
    page.keyboard.type("tanh")
    page.keyboard.press("Enter")
    expect(page.locator("main")).to_be_focused()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.get_by_role("dialog")).to_contain_text("toy.tanh(1)")
    page.keyboard.press("Escape")
    expect(page.get_by_role("link", name="toy 2 of 14")).to_be_focused()


def test_the_arrows_move_in_a_table_and_back_returns_to_the_cell(show):
    page = show(address="#view=map")
    page.get_by_role("link", name="All signs").focus()
    for key in ("Tab", "ArrowDown", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h2")).to_contain_text("add")
    page.go_back()
    expect(page.get_by_label("add on toy")).to_be_focused()


def test_a_backends_words_stay_text(show):
    named = replace(run("", broken=BROKEN), backend=Backend(HOSTILE, HOSTILE, HOSTILE))
    named.cases[-1].message = HOSTILE
    page = show(named)
    page.locator(".failures a").first.click()
    expect(page.get_by_role("dialog")).to_contain_text(HOSTILE)
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Not judged").click()
    for part in ("h1", ".gaps"):
        expect(page.locator(part)).to_contain_text(HOSTILE)
    assert page.locator("img").count() == 0 and page.title() != "owned"


def test_a_phone_needs_no_sideways_scrolling(show):
    page = show(run("good"), *history(), viewport={"width": 360, "height": 740})
    tabs = page.locator("nav a").evaluate_all("all => all.map(each => each.hash)")
    for address in (*tabs, "#about=rules/OP-1", "#about=ops/tanh&failure=ops/tanh/t3/plain&of=toy"):
        page.evaluate("address => { location.hash = address }", address)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
    assert 0 < page.evaluate("detail.scrollWidth") <= page.evaluate("detail.clientWidth")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_verdict_is_explained_and_can_be_read_in_light_and_dark(show, scheme):
    def luminance(colour):
        channels = [int(each) / 255 for each in colour[4:-1].split(",")]
        linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2] + 0.05

    cases = [CaseResult(f"ops/{each.value}/0", each, [], None) for each in Verdict]
    cases += [
        CaseResult(f"ops/of{size}/{n}", Verdict.PASS, [], None)
        for size in (10, 100)
        for n in range(size)
    ]
    results = replace(run("toy"), cases=cases, failures=[])
    page = show(results, address="#view=map", color_scheme=scheme)
    styles = "all => all.map(getComputedStyle).map(each => [each.color, each.backgroundColor])"
    for colours in page.locator("td, .sample, body").evaluate_all(styles):
        text, ground = map(luminance, colours)
        assert (text / ground if scheme == "dark" else ground / text) >= 4.5
    signs = {each[0] for each in page.locator("td").all_inner_texts()}
    page.get_by_role("link", name="All signs").click()
    explained = {each[0] for each in page.locator("dt .tag").all_inner_texts()}
    assert len(signs) == len(Verdict) and signs <= explained
