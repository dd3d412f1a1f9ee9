"""Runs the spec's examples on anything with PyTorch's API."""

from __future__ import annotations

import ast
import contextlib
import re
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from gradspec.eager.raising import Classifier, describe
from gradspec.eager.rewriting import for_subclass
from gradspec.model.example import Example
from gradspec.model.facts import Phase, Stage
from gradspec.model.observation import ErrorKind, ExampleOutcome, Unsupported
from gradspec.spec import helpers

_FILENAME = "<example>"
# How an example ends that needs values on two devices, where there is only the CPU (GRAPH-16).
_NO_SECOND_DEVICE = re.compile(r"Cannot copy out of meta tensor|item\(\) cannot be called on meta")


class _Unequal(AssertionError):
    def __init__(self, actual: Any, expected: Any) -> None:
        super().__init__("the two sides differ")
        self.actual, self.expected = repr(actual), repr(expected)


def _assert_equal(actual: Any, expected: Any) -> None:
    if not actual == expected:
        raise _Unequal(actual, expected)


class _KeepBothSides(ast.NodeTransformer):
    """Turns `assert actual == expected` into a call, so that a failure can show the values."""

    def visit_Assert(self, node: ast.Assert) -> ast.stmt:
        match node.test:
            case ast.Compare(left=actual, ops=[ast.Eq()], comparators=[expected]):
                call = ast.Call(ast.Name("_assert_equal", ast.Load()), [actual, expected], [])
                return ast.fix_missing_locations(ast.copy_location(ast.Expr(call), node))
        return node


def run_on_device(
    example: Example,
    torch: Any,
    device: str,
    classify: Classifier,
    of_subclass: Mapping[str, Any] | None = None,
    is_lack: Callable[[BaseException], bool] | None = None,
) -> ExampleOutcome | Unsupported:
    """`of_subclass` has `wrapping` and `plain`. An error that `is_lack` is no refusal."""
    # Examples name no device. The context intercepts every call, so the CPU goes without.
    if device == "cpu":
        return run_example(example, torch, classify, of_subclass, is_lack)
    if not hasattr(getattr(torch, "device", None), "__enter__"):
        return Unsupported("there is no default device, which the spec's examples need")
    with torch.device(device):
        return run_example(example, torch, classify, of_subclass, is_lack)


def _passing_on(helper: Callable[..., Any], is_lack: Callable[[BaseException], bool]) -> Any:
    """The helpers know a lack only as a `NotImplementedError`, and a subclass has other ways."""

    @contextlib.contextmanager
    def block(*args: Any, **kwargs: Any) -> Iterator[None]:
        with helper(*args, **kwargs):
            try:
                yield
            except Exception as error:
                if is_lack(error):
                    raise NotImplementedError(str(error)) from error
                raise

    return block


def run_example(
    example: Example,
    torch: Any,
    classify: Classifier | None = None,
    of_subclass: Mapping[str, Any] | None = None,
    is_lack: Callable[[BaseException], bool] | None = None,
) -> ExampleOutcome:
    names = {
        "torch": torch,
        "contextmanager": contextlib.contextmanager,
        "_assert_equal": _assert_equal,
    }
    # `optimize=0` keeps the assertions under `python -O`.
    exec(compile("\n".join(helpers().values()), "<helpers>", "exec", optimize=0), names)
    if is_lack:
        names |= {each: _passing_on(names[each], is_lack) for each in ("raises", "may_refuse")}
    if of_subclass:
        names |= {each: of_subclass[each] for each in ("wrapping", "plain")}
    source = for_subclass(example.code) if of_subclass else example.code
    code = compile(_KeepBothSides().visit(ast.parse(source)), _FILENAME, "exec", optimize=0)
    try:
        exec(code, names)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        line = [frame.lineno for frame in frames if frame.filename == _FILENAME][-1]
        stage = Stage(Phase.BODY, code=example.code.splitlines()[(line or 1) - 1].strip())
        raised = describe(error, stage, classify)
        if "other_device(" in example.code and _NO_SECOND_DEVICE.search(raised.message):
            raised = replace(raised, error_kind=ErrorKind.UNSUPPORTED)
        if isinstance(error, _Unequal):
            return ExampleOutcome(raised, error.expected, error.actual)
        return ExampleOutcome(raised)
    return ExampleOutcome()
