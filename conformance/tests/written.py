"""Steps from PyTorch code."""

from functools import partial

from gradspec.cases.operators.invariants import Tensors, function, traced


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
