"""The covering array tests pairs of choices together, and only ever gains rows."""

import itertools
from dataclasses import replace

import covering_array
import pytest

from gradspec.cases.operators.covering import Rows, rows_of
from gradspec.cases.operators.description import call, tensor
from gradspec.cases.operators.families import DESCRIPTIONS
from gradspec.cases.sizes import Size
from gradspec.cases.suite import Selection
from refgrad.registry import OPERATORS


def selected(operator, size):
    selection = Selection(case=(f"ops/{operator}/*",), size=size)
    return [case for batch in selection.batches() for case in selection.cases(batch)]


def ids_of(rows):
    return {f"{label}/{name}" for label, names in rows.by_call.items() for name in names}


def pairs_with_a_gradient(cases, plain):
    def choices(case):
        *_, label, variation = case.id.split("/")
        return [label] * (label != plain) + variation.split(",")

    every = (choices(each) for each in cases if each.subject.cotangents)
    return {pair for each in every for pair in itertools.combinations(each, 2)}


def test_it_is_up_to_date():
    stale = [name for name in OPERATORS if rows_of(name).of != covering_array.digest(name)]
    assert stale == [], "run `tox -e generate`"


@pytest.mark.parametrize("operator", ["mul", "layer_norm", "unfold"])
def test_every_row_is_a_case_and_standard_has_all_but_the_minor_ones(operator):
    def ids(size):
        return {case.id.removeprefix(f"ops/{operator}/") for case in selected(operator, size)}

    rows, minor = ids_of(rows_of(operator)), ids_of(Rows(by_call=rows_of(operator).minor))
    assert set() < minor < rows <= ids(Size.FULL)
    assert (rows & ids(Size.STANDARD)) - ids(Size.SMOKE) == rows - minor - ids(Size.SMOKE)


@pytest.mark.parametrize("operator", ["sigmoid", "mm"])
def test_most_pairs_meet_in_a_standard_case_that_has_a_gradient(operator):
    own = [e for e in selected(operator, Size.FULL) if e.id.rpartition("/")[2].count("=") <= 2]
    plain = DESCRIPTIONS[operator].calls[0].label
    wanted = {each for each in pairs_with_a_gradient(own, plain) if "plain" not in each}
    standard = selected(operator, Size.STANDARD)
    assert len(wanted & pairs_with_a_gradient(standard, plain)) > 0.5 * len(wanted)
    rows = ids_of(rows_of(operator))
    array = [e for e in selected(operator, Size.FULL) if e.id.split("/", 2)[2] in rows]
    assert len(wanted & pairs_with_a_gradient([*standard, *array], plain)) > 0.7 * len(wanted)


def test_a_new_call_only_adds_rows(monkeypatch):
    earlier, old, new = rows_of("trace"), DESCRIPTIONS["trace"], call(tensor(5, 1))
    monkeypatch.setitem(DESCRIPTIONS, "trace", replace(old, make_calls=lambda: [*old.calls, new]))
    later = covering_array.extended("trace", earlier)
    assert ids_of(earlier) < ids_of(later) and new.label in later.by_call


def test_a_new_operator_gets_rows_for_every_other_shape():
    rows = covering_array.extended("trace", Rows())
    assert rows.by_call.keys() >= {each.label for each in DESCRIPTIONS["trace"].calls[1:]}
