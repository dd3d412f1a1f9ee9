"""What an adapter declares. docs/adapters.md describes each field for those who write one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from refgrad.registry import OPERATORS

# Source code with `{name}` for each argument, or a function that takes arguments by their names and
# gives source code. It gives `None` for a call that has no equivalent.
Spelling = str | Callable[..., str | None]


@dataclass(frozen=True)
class Difference:
    """Something that a framework documents as unlike PyTorch, and what it gives there."""

    # Names of operators, with spaces between them. In-place forms are included.
    operators: str
    reason: str
    # Takes arguments by their names, and tells whether the call is one that is affected.
    when: Callable[..., object] = lambda: True
    # Whether the framework leaves such a call undefined, so that it must not even be run.
    undefined: bool = False
    # What the framework computes, as PyTorch code. Without it, all that is excused is accepting a
    # call that PyTorch refuses.
    gives: Spelling | None = None


@dataclass(frozen=True, kw_only=True)
class Framework:
    """An adapter: how a framework spells our operators, and what it can do."""

    # Imports and settings. A reproduction leaves out the imports and functions it does not use.
    setup: str
    # Our name for each dtype that the framework has, and its spelling there.
    dtypes: Mapping[str, str]
    # Makes a tensor from `array`, which is NumPy's, and `dtype`.
    tensor: Spelling
    # Gives a NumPy array with the values and the shape of `tensor`.
    to_numpy: str
    # The gradients by `inputs`, which are names with commas between them, of `function`, which
    # gives a list, under the list `cotangents`. `create_graph` says whether they will be
    # differentiated in turn.
    vjp: Spelling
    # By the names of our operators, with spaces between those that share a spelling.
    operators: Mapping[str, Spelling]

    version: str = "'unknown'"
    # Selects `device`, before `setup`. Without it there is only the CPU.
    device: Spelling | None = None
    # Says what the device is, for a bug report.
    hardware: str = "None"
    # By the name of a device without its index: the dtypes that it lacks, with spaces between them.
    dtypes_lacked_on: Mapping[str, str] = field(default_factory=dict)
    # The devices, with spaces between them, on which a large case would only run out of time.
    too_slow_on: str = ""
    # Our name for the dtype of `tensor`, if `to_numpy` does not keep that.
    dtype_name: str | None = None
    # Makes `tensor` require grad, where the framework has to be told.
    track: str | None = None
    no_grad: str | None = None
    seed: str | None = None
    # The symbols, such as `+` and `**`, that tensors take. Others are spelt as their operator is.
    symbols: str = ""

    order: int = 1
    # Required with a complex dtype. With "conjugate", as in JAX, gradients and cotangents are the
    # conjugates of PyTorch's. Tangents are the same in both.
    complex_gradients: Literal["pytorch", "conjugate"] | None = None
    # In place of `vjp`, where the function gives gradients. Some of those may be constants.
    second_vjp: Spelling | None = None
    # The tangents of `function`, which takes `inputs` and gives a list, under the list `tangents`.
    jvp: Spelling | None = None
    # `function` mapped over its arguments along the list `dims`, where `None` is for a shared one.
    vmap: Spelling | None = None
    # `function`, but recomputed in backward.
    checkpoint: Spelling | None = None
    # `function`, compiled. Each derivative then runs inside it.
    jit: Spelling | None = None
    # The operators that have no second derivative although `order` is 2.
    once_differentiable: str = ""
    # The view operators through which a write reaches the base.
    mutable_views: str = ""
    # These three are regular expressions, searched for in "TypeName: message".
    # How the framework refuses a tensor that was overwritten after it was saved.
    version_check: str | None = None
    # How it says that it has no kernel or no derivative.
    lacks: str = "^NotImplementedError"
    # How it turns down arguments that PyTorch takes. This excuses nothing in backward.
    refuses: str | None = None
    differences: Sequence[Difference] = ()

    def on(self, device: str) -> Framework:
        """With only the dtypes that the device has."""
        lacked = self.dtypes_lacked_on.get(device.partition(":")[0], "").split()
        return replace(self, dtypes={k: each for k, each in self.dtypes.items() if k not in lacked})

    @property
    def has_complex(self) -> bool:
        return any(each.startswith("complex") for each in self.dtypes)

    @property
    def table(self) -> dict[str, Spelling]:
        return {name: each for names, each in self.operators.items() for name in names.split()}

    @property
    def mapped(self) -> list[str]:
        """The operators that have an equivalent in any form."""
        return operators_in(self.table)


def operator_of(key: str) -> str:
    """A table has the in-place form of `add` as `add_`."""
    return key if key in OPERATORS else key.removesuffix("_")


def operators_in(keys: Iterable[str]) -> list[str]:
    return sorted(OPERATORS.keys() & map(operator_of, keys))


def writes_in(keys: Iterable[str]) -> list[str]:
    return sorted(each for each in keys if each.endswith("_") or each.startswith("setitem"))
