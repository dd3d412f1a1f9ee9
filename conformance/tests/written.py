"""Steps from PyTorch code, and cases from steps."""

from functools import partial

from gradspec.cases.builder import build
from gradspec.cases.case import Case
from gradspec.cases.modes import in_mode
from gradspec.cases.operators.invariants import Tensors, function, traced
from gradspec.model.modes import Mode


class _Torch:
    def __getattr__(self, name):
        return partial(function, name)


class _Names(dict):
    def __init__(self, tensors):
        super().__init__(torch=_Torch())
        self.tensors = tensors

    def __missing__(self, name):
        return getattr(self.tensors, name)


def parse(source):
    """Each name that it assigns is an output, unless it starts with an underscore."""

    def run(tensors):
        exec("\n".join(map(str.strip, source.splitlines())), {}, names := _Names(tensors))
        return {name: each for name, each in names.items() if name[0] != "_" and name != "torch"}

    return traced(run, Tensors({}, is_tied=False))


def case_of(name, steps, tracked, constant, mode=Mode.VJP, outputs=("result",)):
    def write(builder):
        for input, values in (tracked | constant).items():
            builder.input(input, values, tracked=input in tracked)
        for step in steps:
            builder.do(step)
        return list(outputs)

    program = in_mode(build(name, write).subject, mode, name)
    return Case(f"programs/known/{name}", "Programs", program.ops, program)
