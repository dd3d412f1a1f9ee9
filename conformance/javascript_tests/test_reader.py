"""A reader that was written from the docs alone gets the verdicts of `run` from the vectors."""

import copy
import json
import math
import random
import subprocess
import sys
from pathlib import Path

import msgspec
import numpy as np
import pytest

from gradreport.results import Backend
from gradspec.backends.protocol.commands import command_of
from gradspec.backends.protocol.declaring import everything
from gradspec.backends.protocol.encoding import decoded, encoded
from gradspec.backends.protocol.messages import Reply, Tensor
from gradspec.backends.protocol.replies import observation_of
from gradspec.backends.protocol.requests import Asking
from gradspec.cases.suite import Selection
from gradspec.oracle.answers import Oracle
from gradspec.triage.assess import assess
from gradspec.vectors.export import line_of
from gradspec.vectors.format import CannotCarry

READER = Path(__file__).with_name("reader.mjs")
GLOBS = [
    *(f"ops/{op}/t2x3/values=*" for op in ("abs", "tanh", "silu", "sqrt")),
    "ops/maximum/t2x3,t2x3/values=*",
    "ops/amax/t2x3x4,dim=-1/values=*",
    "ops/tanh/t199/*float32",
    "ops/mm/*/invalid=near-*",
    "ops/index_select/*/invalid=index-out-of-range",
    "ops/add/t2x3,t2x3/dtype=*",
]
OF_ALL_ENGINES = [
    *GLOBS,
    "ops/linalg.cholesky/definite3x3/plain",
    "ops/mul/t2x3,t2x3/overwrite=?",
    "ops/mul/t2x3,t2x3/form=inplace*",
    "ops/sin/t2x3/plain/mode=third",
    "ops/relu/t2x3/values=zeros/mode=jvp",
]


def output(*command):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True).stdout


@pytest.mark.parametrize(("name", "flags"), [("tfjs", ["--float32"]), ("jax-js", [])])
def test_on_a_real_engine(tmp_path, name, flags):
    gradspec = [sys.executable, "-m", "gradspec"]
    selection = ["-n1", "--shard=1/2", *(f"--case={each}" for each in GLOBS)]
    output(*gradspec, "vectors", *selection, *flags, "--out", tmp_path / "vectors")
    output(*gradspec, "run", "-b", name, *selection, "--out", tmp_path)
    ran = {
        e["id"]: e["verdict"] for e in json.loads((tmp_path / "results.json").read_text())["cases"]
    }
    lines = output("node", READER, tmp_path / "vectors", *command_of(name)).splitlines()
    read = dict(each.split("\t") for each in lines)
    assert read == {each: ran[each] for each in read}
    assert len(read) > 0.6 * len(ran) and set(read.values()) == {
        "pass",
        "differs",
        "fail",
        "unsupported",
    }


def right_reply(vector):
    request = vector["request"]
    reply = {
        "id": 0,
        "values": [None] * len(request["read"]),
        "passes": [[] for _ in request["passes"]],
    }
    reply["values_after"] = list(reply["values"])
    for check in copy.deepcopy(vector["answer"]["checks"]):
        if check["path"][0] == "passes":
            reply["passes"][check["path"][1]].append(check["expected"])
        else:
            reply[check["path"][0]][check["path"][1]] = check["expected"]
    return reply


def with_an_error(vector, reply, chance):
    request = vector["request"]
    forward = len(request["setup"]) + len(request["body"])
    steps = forward + len(request["after"])
    stage = chance.randrange(steps + len(request["passes"]))
    reply["error"] = {
        "stage": stage,
        "message": "no",
        "kind": chance.choice(["raised", "stale", "unsupported"]),
    }
    reply["passes"] = reply["passes"][: max(stage - steps, 0)]
    for field, needed in (("values", forward), ("values_after", steps)):
        if stage < needed:
            del reply[field]


@np.errstate(all="ignore")
def with_a_change(vector, reply, chance):
    check = chance.choice(vector["answer"]["checks"])
    *path, last = check["path"]
    holder = reply[path[0]][path[1]] if path[1:] else reply[path[0]]
    array = decoded(msgspec.convert(holder[last], Tensor), "$")
    if chance.random() < 0.15 or array.dtype.kind != "f" or not array.size:
        others = [None, array.astype("float32"), array.astype("float64"), array[None]]
        array = others[chance.randrange(len(others))]
    else:
        allowed = chance.choice(check["alternatives"]) if check["alternatives"] else None
        at = allowed["at"] if allowed else chance.randrange(array.size)
        bounds = [
            float(e[at] if isinstance(e, list) else e) for e in (check["tolerance"], check["limit"])
        ]
        moved = [array.flat[at] + bound * times for bound in bounds for times in (0.4, -2.5)]
        array.flat[at] = chance.choice(
            [*moved, 0, 7, math.nan, *[float(allowed["value"]) if allowed else 1] * 4]
        )
    holder[last] = None if array is None else msgspec.to_builtins(encoded(array))


@pytest.mark.parametrize("glob", OF_ALL_ENGINES)
def test_on_replies_that_are_wrong_in_every_way(tmp_path, glob, seed=0):
    selection, chance, pairs, ran = Selection(case=(glob,)), random.Random(seed), [], []
    cases = [case for batch in selection.batches() for case in selection.cases(batch)]
    for case in chance.sample(cases, min(len(cases), 12)):
        try:
            vector = json.loads(line_of(case, 2, narrows=False))
        except Exception as error:
            assert isinstance(error, CannotCarry) or "out=" in str(error)
            continue
        exchange, oracle = Asking(case.subject, everything()).exchange(0), Oracle(case.subject)
        for number in range(12):
            reply = right_reply(vector)
            if number % 4 == 1 or (number and not vector["answer"]["checks"]):
                with_an_error(vector, reply, chance)
            elif number:
                with_a_change(vector, reply, chance)
            seen = observation_of(msgspec.convert(reply, Reply), case.subject, exchange)
            result = assess(case, seen, Backend("exec:any", "", "cpu"), 60, oracle=oracle).result
            # Zeros that are off by a few subnormal numbers earn no pass there.
            ran.append((case.id, number, result.verdict.value.replace("unjudged", "pass")))
            pairs.append(json.dumps({"vector": vector, "reply": reply}))
    (file := tmp_path / "replies.jsonl").write_text("\n".join(pairs) + "\n")
    read = output("node", READER, "--replies", file).split()
    assert [(*each, got) for each, got in zip(ran, read, strict=True) if each[2] != got] == []
    assert len(set(read)) > 1
