"""A second opinion on what a subgradient is, which shares nothing with the judge's.

It knows of no kinks. It shakes the operands of every step, and collects the gradients.
"""

import numpy as np

from gradspec.model.arrays import is_floating, wide
from gradspec.model.facts import DERIVATIVES, SECOND_ORDER
from gradspec.oracle.audit import Audit, auditing
from gradspec.oracle.derived import Deriver
from gradspec.oracle.replay import widened
from gradspec.oracle.scope import ReferenceScope

SAMPLES, FAR, SHAKE = 150, 1e90, 1e-10


class Shaken(ReferenceScope):
    def __init__(self, seed, size):
        super().__init__()
        self.random, self.size = np.random.default_rng(seed), size
        self.lean = seed % 6

    def shake(self, values):
        # Some runs lean up, down or into [0, 1], as many elements never all do that by chance.
        lean = (0, 0, 0, 1, -1, np.where(values < 0.5, 1, -1))[self.lean]
        noise = self.random.uniform(-1, 1, values.shape) + lean
        far = np.nan_to_num(values, nan=self.random.choice([-FAR, FAR]), posinf=FAR, neginf=-FAR)
        return far + self.size * noise * np.where(far, np.abs(far), 1)

    def run(self, step):
        if step.targets:
            return self.run_shaken(step)
        memories = {id(self.tensors[name].storage) for name in step.operands}
        value = super().run(step)
        if any(id(self.tensors[name].storage) in memories for name in step.results):
            return value
        # The gradient need not follow the indices, so those come from a shake of their own.
        self.run_shaken(step)
        results = {name: self.tensors[name] for name in step.results}
        value = self.run_shaken(step)
        self.tensors |= {name: t for name, t in results.items() if not t.dtype.can_require_grad}
        return value

    def run_shaken(self, step):
        before = {name: self.tensors[name] for name in step.operands}
        for name, tensor in before.items():
            if tensor.requires_grad:
                self.tensors[name] = tensor if name in step.targets else tensor.clone()
                values = self.shake(tensor.array.real)
                is_complex = tensor.is_complex()
                self.tensors[name].store(
                    values + 1j * self.shake(tensor.array.imag) if is_complex else values
                )
        value = super().run(step)
        self.tensors |= {name: each for name, each in before.items() if name not in step.results}
        return value


def sampled_gradients(program):
    """The derivatives of many shaken runs. One that grows as the shake shrinks is infinite."""

    program = program.with_steps(widened)
    program = program.with_arrays(lambda each: wide(each) if is_floating(each) else each)

    def shaken(seed, size):
        with auditing(Audit()):
            facts = Deriver(Shaken(seed, size)).observe(program).facts
        return {fact: each for fact, each in facts.items() if fact.aspect in DERIVATIVES}

    samples = [shaken(seed, SHAKE) for seed in range(SAMPLES)]
    for seed, sample in enumerate(samples[:20]):
        further, nearer = shaken(seed, SHAKE * 1000), shaken(seed, SHAKE / 1000)
        for fact in sample.keys() & further.keys() & nearer.keys():
            sizes = np.abs([further[fact], sample[fact], nearer[fact]])
            grows = (sizes[1:] > 1.1 * sizes[:-1] + 1e-6).any(0)
            sample[fact] = np.where(grows, np.copysign(np.inf, sample[fact].real), sample[fact])
    return [*samples, shaken(0, 0)]  # The convention is valid too.


@np.errstate(all="ignore")
def is_subgradient(samples, gradients, doubted, slack):
    """`gradients` are those of one pass. Each doubted element is in the range of the samples, and
    together they lie in the plane that the samples span."""

    def joined(facts):
        whole = np.concatenate([wide(np.ravel(facts[fact])) for fact in gradients])
        return np.concatenate([whole.real, whole.imag]) if is_complex else whole

    is_complex = any(map(np.iscomplexobj, gradients.values()))
    actual, doubted = (
        joined(gradients),
        joined({f: e * (1 + 1j if is_complex else 1) for f, e in doubted.items()}) > 0,
    )
    sides = np.array([joined(each) for each in samples if gradients.keys() <= each.keys()])
    if not len(sides):
        return False
    low, high = np.fmin.reduce(sides), np.fmax.reduce(sides)
    slack = slack + 1e-6 * np.abs(np.nan_to_num(sides, posinf=0, neginf=0)).max(0)
    if not ((low - slack <= actual) & (actual <= high + slack))[doubted].all():
        return False
    if next(iter(gradients)).aspect in SECOND_ORDER:
        return True
    finite = np.isfinite([*sides, actual]).all(0)
    moves, moved = (sides - sides[0])[:, finite], (actual - sides[0])[finite]
    left = moved - moves.T @ np.linalg.lstsq(moves.T, moved, rcond=1e-5)[0]
    return np.linalg.norm(left) <= np.linalg.norm(slack[finite])
