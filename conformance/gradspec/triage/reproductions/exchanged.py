"""The reproductions for a backend that speaks the protocol."""

from __future__ import annotations

import json
import re
from typing import Any

import numpy as np

from gradreport.results import Backend
from gradspec.backends.protocol.commands import command_of
from gradspec.backends.protocol.encoding import number
from gradspec.backends.protocol.messages import VERSION
from gradspec.model.arrays import wide
from gradspec.model.finding import Finding, Mismatch, Symptom
from gradspec.model.observation import Exchange
from gradspec.model.program import indented
from gradspec.oracle.answers import Oracle
from gradspec.triage.reproductions.guarding import may_refuse

_WORST_ELEMENTS = 3
_DEFINED = re.compile(r"function (\w+)\(")


def javascript(oracle: Oracle, finding: Finding, exchange: Exchange, backend: Backend) -> list[str]:
    """The source that ran, and one check."""
    lines = [*exchange.forward, "console.log(values.map((each) => each && read(each)));"]
    if mismatch := finding.mismatch:
        field, *place = exchange.paths()[mismatch.fact]
        is_derivative = field == "passes"
        lines = exchange.passes[int(place[0])].lines if is_derivative else exchange.forward
        tensor = f"grads[{place[1]}]" if is_derivative else f"values[{place[0]}]"
        lines = [*lines, *_javascript_check(mismatch, tensor, may_be_absent=is_derivative)]
    elif finding.stage and not finding.stage.is_forward:
        ran = next(each.lines for each in exchange.passes if each.phase is finding.stage.phase)
        lines = [*ran, "console.log(grads.map((each) => each && read(each)));"]
    if finding.symptom is Symptom.MISSING_ERROR:
        lines = ["assert.throws(() => {", *indented(lines), "});"]
    elif finding.stage and may_refuse(oracle.answer, [finding.stage.phase]):
        words = json.dumps(_telling_words(finding))
        handler = f"    assert(!String(error).includes({words}), error); // Only another is right."
        lines = ["try {", *indented(lines), "} catch (error) {", handler, "}"]
    elif finding.symptom is Symptom.MISSING_FACT:
        lines = [*exchange.forward, "assert(values.every(Boolean));"]
    imports = ['import assert from "node:assert";'] * any("assert" in each for each in lines)
    return [*imports, *_needed_of(backend.preamble, "\n".join(lines)), "", *lines]


def _needed_of(preamble: list[str], source: str) -> list[str]:
    """Without the functions that nothing uses. Each comes after those that it calls."""
    kept = list[str]()
    for statement in reversed(preamble):
        defined = _DEFINED.match(statement)
        if not defined or re.search(rf"(?<![\w.]){defined[1]}\b", "\n".join([*kept, source])):
            kept.insert(0, statement)
    return kept


def _javascript_check(mismatch: Mismatch, tensor: str, *, may_be_absent: bool) -> list[str]:
    if not mismatch.is_comparable:
        expected = np.asarray(mismatch.expected)
        kind = json.dumps([expected.dtype.name, expected.shape])
        return [
            f"const {{ dtype, shape }} = read({tensor});",
            f"assert.deepEqual([dtype, shape], {kind});",
        ]
    is_absent = may_be_absent and not np.any(mismatch.actual)
    zeros = f"{tensor} == null ? Array({np.size(mismatch.expected)}).fill(0) : " * is_absent
    lines = [f"const actual = {zeros}read({tensor}).values;"]
    for at, value, atol in _worst(mismatch):
        actual = f"actual[{at}]"
        if isinstance(value, list):
            actual, value = f"Math.hypot({actual}[0] - {value[0]}, {actual}[1] - {value[1]})", 0
        is_finite = not isinstance(value, str)
        test = (
            f"Math.abs({actual} - {value}) <= {atol!r}"
            if is_finite
            else f"Object.is({actual}, {value})"
        )
        lines.append(f"assert({test}, `${{{actual}}} is not {value}`);")
    return lines


def replay(
    oracle: Oracle, finding: Finding, exchange: Exchange, backend: Backend, timeout: float
) -> list[str]:
    """Python that sends the request again, and needs only the backend's program."""
    greeting = json.dumps({"protocol": VERSION, "device": backend.device})
    seconds = f", timeout={timeout}" * (finding.symptom is Symptom.HANG)
    return [
        "import json, subprocess",
        "",
        f"command = {command_of(backend.name)!r}",
        f"greeting = {greeting!r}",
        f"request = {exchange.request.decode()!r}",
        "lines = f'{greeting}\\n{request}\\n'.encode()",
        f"run = subprocess.run(command, input=lines, stdout=subprocess.PIPE{seconds})",
        "reply = json.loads(run.stdout.splitlines()[1])",
        *_replay_check(oracle, finding, exchange),
    ]


def _replay_check(oracle: Oracle, finding: Finding, exchange: Exchange) -> list[str]:
    if mismatch := finding.mismatch:
        expected = np.asarray(mismatch.expected)
        lines = ["actual = reply" + "".join(f"[{e!r}]" for e in exchange.paths()[mismatch.fact])]
        if not mismatch.is_comparable:
            kind = [expected.dtype.name, list(expected.shape)]
            return [*lines, f"assert [actual['dtype'], actual['shape']] == {kind}, actual"]
        lines.append(
            f"actual = actual['values'] if actual else [{_zero(expected)}] * {expected.size}"
        )
        for at, value, atol in _worst(mismatch):
            pair = f"complex(*map(float, actual[{at}])) - complex(*map(float, {value}))"
            gap = pair if isinstance(value, list) else f"float(actual[{at}]) - float({value!r})"
            lines.append(
                f"assert actual[{at}] == {value!r} or abs({gap}) <= {atol!r}, actual[{at}]"
            )
        return lines
    if finding.symptom is Symptom.MISSING_ERROR:
        return ["assert reply.get('error'), 'the last step must raise'"]
    if finding.symptom is Symptom.MISSING_FACT:
        return ["assert all(reply['values'] + (reply.get('values_after') or [])), reply"]
    if finding.stage and may_refuse(oracle.answer, [finding.stage.phase]):
        return [
            f"assert {_telling_words(finding)!r} not in str(reply.get('error')), reply['error']"
        ]
    return ["assert not reply.get('error'), reply['error']"] * bool(finding.stage)


def _zero(like: Any) -> Any:
    return [0, 0] if np.iscomplexobj(like) else 0


def _telling_words(finding: Finding) -> str:
    return re.split(r"[\n'\"\\]", str(finding.actual).partition(": ")[2])[0][:40]


def _worst(mismatch: Mismatch) -> list[tuple[int, Any, float]]:
    """Some wrong elements: each one's place among the values, what is right, and its tolerance."""
    expected = wide(mismatch.expected)
    places = np.arange(expected.size).reshape(expected.shape)
    return [
        (int(places[place]), number(expected[place].item()), atol)
        for place, atol in mismatch.worst(_WORST_ELEMENTS)
    ]
