"""The spec's definition of each operator, generated from the reference's declarations."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Iterator
from typing import Any

from gradspec.spec.operator_table import columns
from gradspec.spec.source import (
    complex_formulas,
    formulas_of,
    free_variables,
    helpers_of,
    nodes_of,
    text_of,
)
from refgrad.operator import Operator
from refgrad.registry import OPERATORS, Declaration
from refgrad.watching import KINK, SURROGATE, TIE

FOLDER = "spec/definitions"
_GENERATED = "Generated from the declarations in `refgrad` by `tox -e generate`."
_INTRODUCTION = f"""\
# Definitions

{_GENERATED} `gradspec explain OPERATOR` prints one definition.
[The table](../operator-table.md) explains the facts above each, and [the rules](../operators.md)
hold for all. An operator is defined in one of two ways, both in exact arithmetic:

- **On an `Array` of NumPy,** with a derivative for each operand. That gives the operand's gradient
  from `grad`, the gradient of the result. `ctx` has the arguments and the `result`. A gradient is
  summed over the dimensions along which its operand was broadcast. For complex operands, `grad` is
  conjugated before the formula, and so is what that gives (CPLX-1). That does not hold for a
  formula that conjugates by itself, or is given as the complex gradient.
- **On a `Tensor`, by other operators.** Its derivative and its kinks then follow from theirs. A
  `Fixed` tensor need not have a gradient (ERR-2), `Indices` are integers or booleans, and
  `Weights` stay real beside complex operands.

A view is defined on the `Geometry` of its input: its shape, strides and offset.
`require(condition, message)` refuses the call unless the condition holds (OP-6).
`x.take_flat(i)` has the elements of `x` at the flat indices `i`, and zero at -1.
`x.add_at_flat(i, shape)` adds those of `x` into zeros there. [Helpers](helpers.md) has what else
the definitions call."""
_EVENTS = {
    KINK: "It has a kink where",
    TIE: "Its index is open where",
    SURROGATE: "Its gradient is a surrogate where",
}


def _expression(function: Any) -> str:
    """A lambda's body, or a call of a named function."""
    if function.__name__ == "<lambda>":
        return text_of(function)
    return f"{function.__name__}({', '.join(inspect.signature(function).parameters)})"


def _code(name: str, defined: Any) -> str:
    if not callable(defined):
        values = re.sub(r"<(?:u?func\w*|built-in function) '?([\w.]+)[^>]*>", r"\1", repr(defined))
        return f"{name} = {values}"
    function = formulas_of(defined)[0]
    if function.__name__ == "<lambda>":
        return f"{name} = lambda {', '.join(function.__code__.co_varnames)}: {text_of(function)}"
    lines = [_code(*each) for each in free_variables(function).items()]
    lines.append(re.sub(r"^def \w+", f"def {name}", text_of(function)))
    if isinstance(defined, Operator):
        for operand, each in vars(defined).get("derivatives", {}).items():
            lines.append(f"# The gradient of {operand}: {_expression(each)}")
        for event, each in defined.events.items():
            lines.append(f"# {_EVENTS.get(event, f'{event} applies where')}: {_expression(each)}")
        for what, each in complex_formulas(defined).items():
            lines.append(f"# For complex operands {what}: {_expression(each)}")
    return "\n".join(lines)


def _fenced(code: str) -> str:
    return f"```python\n{code}\n```"


def _own(operator: Declaration) -> list[Any]:
    """Its declaration, and its rule for the dtype."""
    rule = getattr(operator.operator, "dtype", None)
    return [each for each in (operator.operator, rule) if each]


def _named_formulas(operator: Declaration) -> Iterator[tuple[tuple[str, str], Any]]:
    for function in (each for root in _own(operator) for each in formulas_of(root)):
        is_own = operator.operator and function is operator.operator.function
        if not is_own and function.__name__ != "<lambda>":
            yield (function.__name__, function.__module__), function


def _helpers(operator: Declaration) -> dict[tuple[str, str], Any]:
    return dict(_named_formulas(operator)) | helpers_of(*_own(operator))


def _refusals(operator: Declaration) -> list[str]:
    reached = [*_own(operator), *filter(callable, _helpers(operator).values())]
    nodes = (node for each in reached for node in nodes_of(formulas_of(each)[0]))
    messages = []
    for call in (each for each in nodes if isinstance(each, ast.Call)):
        at = {"require": 1, "invalid_call": 0}.get(getattr(call.func, "id", ""))
        if at is not None and isinstance(text := call.args[at], ast.Constant | ast.JoinedStr):
            parts = text.values if isinstance(text, ast.JoinedStr) else [text]
            messages.append(
                "".join(str(e.value) if isinstance(e, ast.Constant) else "..." for e in parts)
            )
    return list(dict.fromkeys(messages))


def section(operator: Declaration) -> str:
    facts = columns(operator)
    lines = [f"## {facts.pop('Operator')}", ""]
    if len(own := _own(operator)) > 1:
        facts["Dtype"] = f"`{_expression(own[1])}`"
    lines += [f"- {title}: {text}" for title, text in facts.items() if text]
    if refusals := _refusals(operator):
        lines.append(f"- Refuses with: {'; '.join(f'`{each}`' for each in refusals)}")
    if not operator.operator:
        return "\n".join(
            [*lines, "", "It picks or writes the elements that NumPy's subscript names."]
        )
    return "\n".join([*lines, "", _fenced(_code(operator.stem, operator.operator))])


def _particular_helpers(operator: Declaration) -> dict[tuple[str, str], Any]:
    """Those for shapes and dtypes, which nearly all operators share, are left to their page."""
    return {key: each for key, each in _helpers(operator).items() if ".ops." in key[1]}


def _with_helpers_named(operator: Declaration) -> str:
    helpers = _particular_helpers(operator)
    names = ", ".join(f"`{module.rpartition('.')[2]}.{name}`" for name, module in helpers)
    return section(operator) + f"\n\nIt uses {names}." * bool(names)


def with_helpers(operator: Declaration) -> str:
    own = [_code(name, each) for (name, _), each in _particular_helpers(operator).items()]
    return "\n\n".join([section(operator), *["It uses:", _fenced("\n\n".join(own))] * bool(own)])


def pages() -> dict[str, str]:
    """By their paths from the root."""
    families = sorted({str(each.family) for each in OPERATORS.values()})
    ordered = [OPERATORS[name] for name in sorted(OPERATORS)]
    links = ", ".join(f"[{each}]({each}.md)" for each in families)
    texts = {"README": f"{_INTRODUCTION}\n\nThe families: {links}."}
    for family in families:
        opening = f"# Definitions: {family}\n\n{_GENERATED} See [how to read them](README.md)."
        sections = (_with_helpers_named(each) for each in ordered if each.family == family)
        texts[family] = "\n\n".join([opening, *sections])
    helpers = {key: each for operator in ordered for key, each in _helpers(operator).items()}
    texts["helpers"] = f"# Helpers\n\n{_GENERATED} Each is listed under the file that has it."
    for module in sorted({module for _, module in helpers}):
        own = (_code(name, helpers[name, at]) for name, at in sorted(helpers) if at == module)
        texts["helpers"] += f"\n\n## `{module}`\n\n" + _fenced("\n\n".join(own))
    return {f"{FOLDER}/{name}.md": text for name, text in texts.items()}
