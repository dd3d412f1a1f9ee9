"""What follows `if` and `unless` in an entry, and the words of a case id that it looks for."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import takewhile

IF, UNLESS = "if", "unless"
# Words of one facet are alternatives to each other. Any other facet is the key of a choice.
DTYPE, MODE, SUBJECT, CHOICES = "/dtype", "/mode", "/subject", "/choices"

_PIECE = re.compile(r"(?:\([^)]*\)|[^,])+")
_BRACES = re.compile(r"([^{|}]*)\{([^{}]*)\}([^{|}]*)")


@dataclass(frozen=True)
class Conditions:
    # As they are written, so each may have alternatives.
    required: tuple[str, ...] = ()
    excluded: tuple[str, ...] = ()

    @cached_property
    def _sets(self) -> tuple[list[frozenset[str]], frozenset[str]]:
        excluded = frozenset(word for each in self.excluded for word in alternatives(each))
        return [frozenset(alternatives(each)) for each in self.required], excluded

    def hold_for(self, words: Collection[str]) -> bool:
        required, excluded = self._sets
        return excluded.isdisjoint(words) and not any(each.isdisjoint(words) for each in required)

    def __bool__(self) -> bool:
        return bool(self.required or self.excluded)

    def __str__(self) -> str:
        clauses = {IF: self.required, UNLESS: self.excluded}
        return "  ".join(" ".join([word, *terms]) for word, terms in clauses.items() if terms)


def parsed(words: Sequence[str]) -> Conditions:
    """From the first `if` or `unless` on. Raises `ValueError`, with a message for the user."""
    clauses: dict[str, list[str]] = {}
    terms: list[str] = []
    for word in words:
        if word.lower() in (IF, UNLESS):
            terms = clauses.setdefault(word.lower(), [])
            continue
        if "<=" in word:
            raise ValueError(f"the limit {word!r} belongs before `{IF}` and `{UNLESS}`")
        if any(re.search(r"^$|[/*?\[]", each.removesuffix("=*")) for each in alternatives(word)):
            raise ValueError(f"{word!r} is not a word of an id, such as values=zeros or values=*")
        terms.append(word)
    for word, terms in clauses.items():
        if not terms:
            raise ValueError(f"`{word}` needs a word of an id, such as values=zeros")
    return Conditions(tuple(clauses.get(IF, ())), tuple(clauses.get(UNLESS, ())))


def alternatives(text: str) -> list[str]:
    """`a{b|c}` is `ab` or `ac`. Raises `ValueError`, with a message for the user."""
    if match := _BRACES.fullmatch(text):
        return [match[1] + each + match[3] for each in match[2].split("|")]
    if re.search("[{|}]", text):
        raise ValueError(f"alternatives go in one pair of braces, as in {{a|b}}, unlike {text!r}")
    return [text]


def either(texts: Iterable[str]) -> str:
    """The reverse of `alternatives`. A shared key or folder stands outside the braces."""
    split = [re.split("([/=])", each) for each in sorted(set(texts))]
    if len(split) == 1:
        return "".join(split[0])
    # Each keeps at least one piece between the braces.
    start = shared_start([each[:-1] for each in split])
    end = shared_start([each[: len(start) : -1] for each in split])[::-1]
    middles = ("".join(each[len(start) : len(each) - len(end)]) for each in split)
    return "".join([*start, "{", "|".join(middles), "}", *end])


def shared_start(lists: Iterable[Sequence[str]]) -> list[str]:
    columns = zip(*lists, strict=False)
    return [each[0] for each in takewhile(lambda column: len(set(column)) == 1, columns)]


def batch_of(case_id: str) -> str:
    return "/".join(case_id.split("/", 2)[:2])


def words_of(case_id: str) -> dict[str, str]:
    """Each with its facet. An id leaves out the usual dtype and mode, and these have them."""
    plain, _, mode = case_id.partition("/mode=")
    part, *segments = plain.split("/")
    words: dict[str, str] = {}
    for depth, segment in enumerate(segments[1:]):
        words |= _words_in(segment, part, depth)
    if part == "ops" and DTYPE not in words.values():
        words["dtype=float64"] = DTYPE
    if part != "rules":
        words[f"mode={mode or 'vjp'}"] = MODE
    return words


@lru_cache(maxsize=1 << 14)
def _words_in(segment: str, part: str, depth: int) -> Mapping[str, str]:
    is_call = part == "ops" and depth == 0
    words = {segment: CHOICES} if depth else {}
    for piece in _PIECE.findall(segment):
        key, is_choice, _ = piece.partition("=")
        if is_choice and key != "dtype":
            words |= {piece: key, f"{key}=*": f"{key}=*"}
        elif not is_call:  # A call's operands and its option `dtype` are no words of their own.
            words[piece] = DTYPE if is_choice else f"/{depth}"
    return words if depth else words | {segment: SUBJECT}
