"""The reference behind the whole protocol, with nothing of gradspec's own encoding.

With an argument, it misbehaves in that way on each request that calls `cos`.
"""

import contextlib
import json
import math
import os
import sys
import time

import msgspec
import numpy as np

import refgrad as torch
from gradspec.backends.protocol.declaring import everything
from refgrad.registry import MODULES, OPERATORS
from refgrad.tensors import Tensor

VARIADIC = ("meshgrid", "broadcast_tensors", "block_diag", "cartesian_prod")


def number(given):
    return complex(*map(float, given)) if isinstance(given, list) else given


def tensor(given):
    kind = {"b": bool, "i": int, "c": number}.get(np.dtype(given["dtype"]).kind, float)
    values = np.array([kind(each) for each in given["values"]], given["dtype"])
    return Tensor.holding(values.reshape(given["shape"]))


def element(value):
    if isinstance(value, complex):
        return [element(value.real), element(value.imag)]
    return value if math.isfinite(value) else json.dumps(value)


def shown(found):
    if found is None:
        return None
    values = [element(each) for each in np.asarray(found.array).ravel().tolist()]
    return {"dtype": found.dtype.name, "shape": list(found.shape), "values": values}


def argument(given, tensors):
    if isinstance(given, list):
        return tuple(argument(each, tensors) for each in given)
    if not isinstance(given, dict):
        return given
    ((tag, value),) = given.items()
    if tag in ("dtype", "constant"):
        return ... if value == "..." else getattr(torch, value)
    read = {"tensor": tensors.get, "float": float, "integer": int, "complex": number}
    return slice(*value) if tag == "slice" else read[tag](value)


def call(op, named):
    if op == "manual_seed":
        return torch.manual_seed(named["seed"])
    if op.startswith(("getitem", "setitem")):
        return getattr(named["input"], f"__{op[:7]}__")(*list(named.values())[1:])
    declared = OPERATORS.get(op) or OPERATORS.get(op[:-1])
    stem = declared.stem if declared else op
    function = MODULES[declared.module].get(stem) if declared else None
    if declared and (declared.name.endswith(".all") or op == "split"):
        function = declared.operator
    if op == "einsum":
        return function(named["equation"], *named["operands"])
    if op in VARIADIC or op.startswith("atleast"):
        return function(*named.pop("tensors"), **named)
    if op.endswith("_") and declared.module == "torch.nn.functional":
        return function(**named, inplace=True)
    if op.endswith("_") or function is None:
        first, *rest = named
        method = getattr(named[first], stem.rstrip("_") + "_" * op.endswith("_"))
        return method(**{name: named[name] for name in rest if named[name] is not None})
    return function(**named)


class Run:
    def __init__(self, request):
        self.request, self.stage = request, 0
        self.tensors = {name: tensor(each) for name, each in request["buffers"].items()}

    def start(self):
        self.steps("setup")
        for name in self.request["tracked"]:
            self.tensors[name].requires_grad_()
        self.steps("body")

    def steps(self, part):
        for step in self.request[part]:
            named = {name: argument(e, self.tensors) for name, e in step["arguments"].items()}
            with torch.no_grad() if step["no_grad"] else contextlib.nullcontext():
                made = call(step["op"], named)
            made = made if isinstance(made, tuple | list) else [made]
            self.tensors.update(zip(step["results"], made, strict=False))
            self.stage += 1

    def read(self):
        return [shown(self.tensors.get(name)) for name in self.request["read"]]


def vjp(results, by, vectors):
    pairs = [
        (y, v) for y, v in zip(results, vectors, strict=True) if y is not None and y.requires_grad
    ]
    if not pairs:
        return [None] * len(by)
    ys, vs = zip(*pairs, strict=True)
    return list(torch.autograd.grad(ys, by, vs, create_graph=True, allow_unused=True))


def jvp(results, by, vectors):
    dummies = [y if y is None else torch.zeros_like(y).requires_grad_() for y in results]
    present = [each for each in dummies if each is not None]
    found = iter(vjp(vjp(results, by, dummies), present, vectors))
    return [each if each is None else next(found) for each in dummies]


def derivatives(request, asked):
    run = Run(request)
    run.start()
    run.steps("after")
    results = [run.tensors[name] for name in asked["outputs"]]
    arguments, transforms = [run.tensors[name] for name in asked["inputs"]], asked["transforms"]
    vectors = [[tensor(each) for each in transform["vectors"]] for transform in transforms]
    if (last := transforms[-1])["kind"] == "vmap":
        stacks = zip(vectors.pop(), last["dims"], strict=True)
        vectors[-1] = [each.select(dim, last["sample"]).clone() for each, dim in stacks]
    for transform, given in zip(transforms, vectors, strict=False):
        given = [each.requires_grad_() for each in given]
        results = {"vjp": vjp, "jvp": jvp}[transform["kind"]](
            results, arguments[: transform["by"]], given
        )
        arguments += given
    return [shown(each) for each in results]


def answer(request):
    run, reply = Run(request), {"id": request["id"], "passes": []}
    try:
        run.start()
        reply["values"] = run.read()
        run.steps("after")
        reply["values_after"] = run.read()
        for asked in request["passes"]:
            reply["passes"].append(derivatives(request, asked))
            run.stage += 1
    except Exception as error:
        kind = "unsupported" if isinstance(error, NotImplementedError) else "raised"
        reply["error"] = {"stage": run.stage, "message": repr(error), "kind": kind}
    return reply


def misbehave(how, reply):
    match how:
        case "hang":
            time.sleep(600)
        case "exit":
            sys.exit("out of luck")
        case "close":
            os.close(1)
            time.sleep(600)
        case "chatter":
            print("loading kernels")
        case "flood":
            while True:
                print("1" * 2**20, end="")
        case _:
            exec(how, {"reply": reply})


def main(how="pass"):
    sys.stdin.readline()
    print(msgspec.json.encode(everything()).decode(), flush=True)
    for request in map(json.loads, sys.stdin):
        reply = answer(request)
        if any(step["op"] == "cos" for step in request["body"]):
            misbehave(how, reply)
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
