"""What other releases gave for the cases of a known failure, so that any release can test it.

To record some with the installed release: `python conformance/tests/recorded_faults.py NAME...`
"""

import sys
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
from known_cases import cases_showing

from gradspec.backends.pytorch.eager import PyTorch
from gradspec.model.arrays import dtype_named, name_of
from gradspec.model.facts import Fact
from gradspec.model.observation import Observation, Raised

FILE = Path(__file__).with_suffix(".jsonl")


class Tensor(msgspec.Struct):
    dtype: str
    shape: list[int]
    # As text, since JSON has no NaN.
    values: list[str]


class Recording(msgspec.Struct):
    name: str
    version: str
    case_id: str
    facts: list[tuple[Fact, bool | Tensor]]
    raised: Raised | None

    @property
    def case(self):
        (case,) = [each for each in cases_showing(self.name) if each.id == self.case_id]
        return case

    @property
    def observation(self):
        facts = {fact: _restored(each) for fact, each in self.facts}
        return Observation(facts, self.raised, is_pytorch=True)


def _stored(value):
    if isinstance(value, bool):
        return value
    return Tensor(name_of(value.dtype), list(value.shape), [repr(float(x)) for x in value.flat])


def _restored(value):
    if isinstance(value, bool):
        return value
    return np.array(value.values, float).astype(dtype_named(value.dtype)).reshape(value.shape)


@cache
def recordings():
    return msgspec.json.Decoder(Recording).decode_lines(FILE.read_bytes())


def record(names):
    adapter = PyTorch("torch", "cpu")
    version = adapter.backend.version
    kept = [each for each in recordings() if each.version != version or each.name not in names]
    for name in names:
        case = cases_showing(name)[0]
        seen = adapter.observe(case.subject)
        facts = [(fact, _stored(each)) for fact, each in seen.facts.items()]
        kept.append(Recording(name, version, case.id, facts, seen.raised))
    kept.sort(key=lambda each: (each.name, each.version))
    FILE.write_bytes(msgspec.json.Encoder().encode_lines(kept))


if __name__ == "__main__":
    record(sys.argv[1:])
