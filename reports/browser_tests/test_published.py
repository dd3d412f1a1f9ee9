"""The committed results, which hold a real full run: their page, and what is made from them."""

from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def publish():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[1])
        import publish

        return publish


@pytest.fixture(scope="module")
def comparison(publish):
    return publish.published()


@pytest.fixture(scope="module")
def path(write_page, comparison):
    return write_page(comparison)


def test_the_tables_are_those_of_the_results(publish, comparison):
    for file, text in publish.pages(comparison).items():
        assert file.read_text("utf-8") == text, "run `tox -e publish`"
    files = list(publish.file_of("torch").parent.iterdir())
    assert len(files) == len(publish.RUNS)
    assert sum(each.stat().st_size for each in files) < 1e7


def test_every_view_counts_the_same_cases(open_page, path, comparison, assert_views_agree):
    assert len(comparison.columns[0].cases) > 1_500_000
    assert_views_agree(open_page(path), comparison)


def test_on_a_phone_a_search_leads_to_a_script_and_a_link(open_page, path):
    clipboard = ["clipboard-read", "clipboard-write"]
    page = open_page(path, permissions=clipboard, viewport={"width": 375, "height": 700})
    page.get_by_label("Search").fill("torch.pow")
    page.get_by_role("link", name="✕ mlx").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    copied = []
    for name in ("Copy script", "Copy link"):
        page.get_by_role("dialog").get_by_role("button", name=name).click()
        page.locator(":focus").get_by_text("Copied").wait_for()
        copied.append(page.evaluate("navigator.clipboard.readText()"))
    script, link = copied
    assert "import mlx" in script and "power" in script and "import gradspec" not in script
    again = open_page(path, "#" + link.partition("#")[2])
    assert script.strip() in again.get_by_role("dialog").text_content()


def test_the_porting_table_calls_no_other_difference_a_kink_or_an_accepted_call(comparison):
    from porting import word_for

    results = (case for column in comparison.columns for case in column.cases)
    words = {(each.rule, each.message): word_for(each) for each in results if each.failure}
    assert words["OP-5", "the gradient of x differs"] == "gradient at a kink"
    assert words["OP-7", "the gradient of x differs in an element that has lost its digits"] == (
        "cancels"
    )
    assert words["SAVE-2", "backward raises"] == "backward raises"
