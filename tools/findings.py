"""Reads the entries of `docs/findings/`, for the tests and for the counts in the index."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from gradspec.triage.known import page as known_page

ROOT = Path(__file__).parents[1]
INDEX = "docs/findings.md"
FOLDER = "docs/findings/"
NONE_FOUND, NOT_SEARCHED = "none found", "not searched"

_ENTRY = re.compile(r"(\S+)\n\n.+\n\n((?:- .+\n)+)\n```(?:python|js)\n((?s:.+?))```\s*")
_CASE = re.compile(r"`gradspec run (?:-b|--device) (\S+) --case '(\S+)'`")
_TABLE = re.compile(r"^\| Where \|.*\n(?:\|.*\n)*", re.MULTILINE)
# The folders that get a row for all that is in them.
_FOLDERS = {
    "pytorch": "PyTorch, eager mode included",
    "pytorch/eager": "PyTorch's eager mode",
    "paddle": "Paddle",
}


@dataclass(frozen=True)
class Entry:
    # Its path in the folder without `.md`, such as `pytorch/lazy`.
    page: str
    name: str
    # The items of its list, by their labels.
    facts: Mapping[str, list[str]]
    script: str

    def __str__(self) -> str:
        return f"{self.page}#{self.name}"

    @property
    def cases(self) -> list[tuple[str, str]]:
        """Each is a backend or a device, and an id."""
        parts = (_parts(_CASE, each, str(self)) for each in self.facts.get("Case", []))
        return [(backend, case_id) for backend, case_id in parts]

    def is_shown_by(self, failure: str) -> bool:
        """Whether a failure begins as the entry says, where `...` stands for any text."""
        ways = (each.strip("`").split("...") for each in self.facts["Fails with"])
        pattern = "|".join(".*".join(map(re.escape, each)) for each in ways)
        return bool(re.match(rf"(?:{pattern})(?!\w|\.\d)", " ".join(failure.split())))


def _parts(pattern: re.Pattern[str], text: str, where: str) -> tuple[str, ...]:
    if not (found := pattern.fullmatch(text)):
        raise ValueError(f"{where} lacks the form that docs/extending.md shows: {text[:80]!r}")
    return found.groups()


@cache
def pages() -> dict[str, str]:
    """The generated pages come from the code, so that one run makes them and the index."""
    files = {each.relative_to(ROOT).as_posix(): each for each in (ROOT / FOLDER).rglob("*.md")}
    by_hand = sorted(path for path in files if not path.startswith(known_page.FOLDER))
    texts = known_page.pages() | {path: files[path].read_text(encoding="utf-8") for path in by_hand}
    return {path.removeprefix(FOLDER).removesuffix(".md"): text for path, text in texts.items()}


def read(page: str, text: str) -> list[Entry]:
    found = []
    for section in text.split("\n## ")[1:]:
        name, items, script = _parts(_ENTRY, section, page)
        facts = defaultdict(list)
        for item in items.splitlines():
            label, _, value = item.removeprefix("- ").partition(": ")
            facts[label].append(value)
        found.append(Entry(page, name, dict(facts), script))
    return found


def entries(*places: str) -> list[Entry]:
    """Those of some pages or folders, or all."""
    return [
        entry
        for page, text in pages().items()
        if not places or any(f"{page}/".startswith(f"{place}/") for place in places)
        for entry in read(page, text)
    ]


def cases_by_backend(listed: Iterable[Entry]) -> dict[str, list[str]]:
    found = defaultdict(list)
    for entry in listed:
        for backend, case_id in entry.cases:
            found[backend].append(case_id)
    return dict(found)


def counts(listed: Iterable[Entry]) -> tuple[int, int, int, int]:
    """The causes, and of them those with a thread, with none found and with no search."""
    threads = [each.facts["Thread"][0] for each in listed if "Same cause as" not in each.facts]
    without = threads.count(NONE_FOUND), threads.count(NOT_SEARCHED)
    return len(threads), len(threads) - sum(without), *without


def _row(label: str, *places: str) -> str:
    return f"| {label} | {' | '.join(map(str, counts(entries(*places))))} |"


def _link(page: str) -> str:
    title = pages()[page].partition("\n")[0].removeprefix("# ")
    return f"[{title}](findings/{page}.md)"


def _table() -> str:
    rows = ["| Where | Causes | With a thread | No thread found | Not searched |"]
    rows += ["|---|--:|--:|--:|--:|", _row("**All**")]
    folders = defaultdict(list)
    for page in pages():
        folders[page.rpartition("/")[0]].append(page)
    for folder, label in _FOLDERS.items():
        rows.append(_row(f"**{label}**", folder))
        rows += [_row(f"&emsp;{_link(page)}", page) for page in folders.pop(folder)]
    rows += [_row(_link(page), page) for rest in folders.values() for page in rest]
    return "\n".join(rows) + "\n"


def index() -> str:
    """The index as it is written, with its table counted anew."""
    text = (ROOT / INDEX).read_text(encoding="utf-8")
    return _TABLE.sub(lambda _: _table(), text, count=1).rstrip("\n")
