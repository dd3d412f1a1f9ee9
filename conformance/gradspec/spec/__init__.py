"""The rules and their examples, read from the spec's Markdown. docs/extending.md has the format."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from markdown_it import MarkdownIt

from gradspec.model.example import Example, Level
from gradspec.model.modes import Mode

INTRODUCTION = "README.md"

_HEADING = re.compile(r"(?P<id>[A-Z]+-\d+) \((?P<level>must|should|undefined)\): (?P<title>.+)")
_LOOKS_LIKE_A_RULE = re.compile(r"[A-Z]+-\d")
_LABEL = re.compile(r"# (?P<level>must|should|undefined): (?P<title>.+)")
_MODE = "Mode:"


@dataclass(frozen=True)
class Rule:
    id: str
    level: Level
    title: str
    chapter: str
    file: str
    markdown: str
    examples: tuple[Example, ...]
    mode: Mode = Mode.VJP


def text_of(name: str) -> str:
    return files("gradspec_text").joinpath(name).read_text(encoding="utf-8")


@cache
def rules() -> dict[str, Rule]:
    """Every rule, in the order in which the introduction links to the chapters."""
    chapters = dict.fromkeys(re.findall(r"\]\(([\w-]+\.md)\)", text_of(INTRODUCTION)))
    return {rule.id: rule for name in chapters for rule in parse_chapter(text_of(name), name)}


@cache
def helpers() -> dict[str, str]:
    """The source of each function that the introduction defines for the examples, by name."""
    blocks = [token.content for token in MarkdownIt().parse(text_of(INTRODUCTION))]
    found = [(re.search(r"^(?:@contextmanager\n)?def (\w+)", block), block) for block in blocks]
    return {match[1]: block for match, block in found if match}


def parse_chapter(text: str, file: str) -> Iterator[Rule]:
    tokens, lines = MarkdownIt().parse(text), text.splitlines()
    headings = [
        (token.map[0], tokens[position + 1].content)
        for position, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]
    blocks = [(each.map[0], each.content) for each in tokens if each.info == "python" and each.map]
    for (start, heading), (end, _) in itertools.pairwise([*headings, (len(lines), "")]):
        if not _LOOKS_LIKE_A_RULE.match(heading):
            continue
        match = _HEADING.fullmatch(heading)
        if not match:
            raise ValueError(f"the heading {heading!r} is not of the form 'ID (level): title'")
        rule, mode = match["id"], _mode(match["id"], lines[start + 1 : end])
        examples = tuple(_example(rule, code, mode) for at, code in blocks if start < at < end)
        markdown = "\n".join(lines[start:end]).strip()
        level, chapter = Level(match["level"]), headings[0][1]
        yield Rule(rule, level, match["title"], chapter, file, markdown, examples, mode)


def _mode(rule: str, body: list[str]) -> Mode:
    first, *rest = [line for line in body if line.strip()] or [""]
    if any(line.startswith(_MODE) for line in rest):
        raise ValueError(f"the mode of {rule} is not directly under its heading")
    if not first.startswith(_MODE):
        return Mode.VJP
    name, known = first.removeprefix(_MODE).strip(), {f"`{each.value}`": each for each in Mode}
    if name not in known:
        raise ValueError(f"{rule} has the unknown mode {name}; choose from {', '.join(known)}")
    return known[name]


def _example(rule: str, code: str, mode: Mode) -> Example:
    label = _LABEL.fullmatch(code.partition("\n")[0])
    if not label:
        raise ValueError(f"an example of {rule} does not start with '# level: title'")
    return Example(rule, Level(label["level"]), label["title"], code, mode)
