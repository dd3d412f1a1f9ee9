"""Flags as people type them, and selections that would leave something out in silence."""

import re

import pytest

from gradspec.cases.sizes import Size
from gradspec.cases.suite import Part, Selection
from gradspec.cli import parse_run_flags
from gradspec.cli.options import worker_count
from gradspec.cli.spellings import dtypes, operators
from gradspec.model.errors import UsageError
from refgrad.registry import OPERATORS


@pytest.mark.parametrize(
    ("meant", "typed"),
    [
        ("mul", "torch.mul aten::mul aten::mul.Tensor torch.ops.aten.mul.default mul, Tensor.mul_"),
        ("relu", "F.relu torch.nn.functional.relu nn.ReLU aten::relu_ torch.relu()"),
        ("linalg.svd", "svd torch.svd torch.linalg.svd aten::linalg_svd"),
        ("linalg.inv", "inv torch.inverse"),
        ("uniform_", "uniform aten::uniform_"),
        ("layer_norm native_layer_norm", "aten::native_layer_norm"),
        ("special.ndtr", "ndtr torch.special.ndtr aten::special_ndtr"),
        ("getitem.basic getitem.advanced", "getitem Tensor.__getitem__"),
    ],
)
def test_an_operator_as_it_is_typed(meant, typed):
    assert {operators([each]) for each in typed.split()} == {tuple(meant.split())}


def test_each_name_of_the_table_means_its_own_row():
    assert all(operators([name]) == (name,) for name in OPERATORS if "native_" not in name)


def test_a_dtype_as_it_is_typed():
    assert dtypes(["fp16,half", "torch.float16,torch.half,"]) == ("float16",)
    assert dtypes(["BF16, float double"]) == ("bfloat16", "float32", "float64")


def test_workers():
    assert [worker_count(each, "cpu") for each in ("0", "3")] == [1, 3]
    assert 1 <= worker_count("auto", "cuda") <= 4


def test_the_plugin_reads_the_same_spellings():
    settings, _ = parse_run_flags(["--ops", "aten::mul,", "--dtype", "bf16", "-n", "auto"])
    assert settings.selection == Selection(ops=("mul",), dtype=("bfloat16",))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: operators([","]), "--ops names nothing"),
        (lambda: operators(["aten::narow"]), "did you mean narrow?"),
        (lambda: worker_count("-1", "cpu"), "a number or auto"),
    ],
)
def test_a_wrong_value_is_named(call, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        call()


GOOD = "ops/abs/t2x3/plain"


@pytest.mark.parametrize(
    ("filters", "words"),
    [
        ({"case": (GOOD, "ops/abs/typo")}, "--case 'ops/abs/typo'; "),
        ({"case": (GOOD, "ops/abs/typo"), "shard": (1, 2)}, "--case 'ops/abs/typo'; "),
        ({"case": ("ops/abs/*", "ops/abs/t/form=method"), "size": Size.SMOKE}, "that --size smoke"),
        ({"case": (GOOD, "rules/OP-3/*"), "only": Part.OPS}, "'rules/OP-3/*' that --only"),
        ({"case": (GOOD,), "ops": ("abs", "sin")}, "--ops sin that --case"),
        ({"ops": ("sqrt", "ormqr"), "only": Part.RULES}, "--ops ormqr that --only"),
        ({"ops": ("sqrt",), "dtype": ("bool",)}, "--dtype bool among"),
    ],
)
def test_a_filter_that_matches_nothing_is_named(filters, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        Selection(**filters).require_matches()


def test_a_glob_may_match_only_in_another_shard():
    found = []
    for number in (1, 2):
        selection = Selection(case=(GOOD, "ops/abs/*float16"), shard=(number, 2))
        selection.require_matches()
        found += [case.id for batch in selection.batches() for case in selection.cases(batch)]
    assert found.count(GOOD) == 1


_LACKS = {
    "has no float16 or bfloat16": "Reference.backend = property(lambda self: self.without_half, "
    "lambda self, b: setattr(self, 'without_half', "
    "replace(b, abilities=replace(b.abilities, dtypes=['float32']))))",
    "is unsupported: no kernel": "observe = Reference.observe\n"
    "Reference.observe = lambda self, subject: Unsupported('no kernel') "
    "if subject.dtypes & {'float16', 'bfloat16'} else observe(self, subject)",
}


@pytest.mark.parametrize("words", _LACKS)
def test_rule_cases_do_not_stand_in_for_a_dtype(shell, words):
    (shell.folder / "plugin.py").write_text(
        "from dataclasses import replace\n"
        "from gradspec.backends.pytorch.reference import Reference\n"
        f"from gradspec.model.observation import Unsupported\n{_LACKS[words]}\n"
    )
    flags = ("--dtype=half,bf16", "--case=rules/OP-3/*", "--case=ops/abs/t/*", "-n1")
    run = shell.gradspec("run", "-b", "reference", "--import", "plugin", *flags)
    assert run.returncode == 2 and words in run.stderr
