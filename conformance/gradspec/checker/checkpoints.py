"""A checkpoint is recorded as its steps. That is only right if recomputing them gives the same."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from gradspec.blackbox.plan import undisturbing
from gradspec.blackbox.tensors import eps_of, read, shape_as_read, tensors_in, torch
from gradspec.checker.recording import Complaint, located
from gradspec.checker.sources import source_line
from gradspec.model.arrays import gaps, largest_finite
from gradspec.model.errors import first_line

if TYPE_CHECKING:
    from gradspec.checker.recorder import Recorder
    from gradspec.checker.stand_ins import StandIns


@dataclass
class Checkpoint:
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    source: str
    # Of the CPU's generator, and then of the devices', unless they are not preserved.
    random_state: tuple[Any, ...] | None
    # Copies of its arguments, and of all that it computed.
    results: list[Any] = field(default_factory=list)

    def complaint(self, tensors: StandIns) -> Complaint | None:
        """Runs the function again, as backward would."""
        try:
            again = map(tensors.held, self._recomputed(tensors.stand_in_if_any))
            is_same = all(map(self._was_computed, again))
            what = None if is_same else "gives other values than forward did"
        except Exception as error:
            what = f"raises {type(error).__name__}: {first_line(error)}"
        if not what:
            return None
        message = located(self.source, f"recomputation in backward {what}", is_users=True)
        return Complaint("checkpoint", "OP-3", message)

    def _recomputed(self, stand_in: Callable[[Any], Any]) -> list[Any]:
        with undisturbing():
            if self.random_state:
                torch.set_rng_state(self.random_state[0])
                if self.random_state[1]:
                    torch.utils.checkpoint.set_device_states(*self.random_state[1:])
            with _on_copies(stand_in):
                returned = self.function(*self.args, **self.kwargs)
        return [each for _, each in tensors_in(returned) if each.requires_grad]

    def _was_computed(self, tensor: Any) -> bool:
        values = read(tensor)
        close = eps_of([tensor]) ** 0.5 * largest_finite(values)
        alike = (e for e in reversed(self.results) if shape_as_read(e) == values.shape)
        return any((gaps(read(each), values) <= close).all() for each in alike)


@contextlib.contextmanager
def checkpointed(
    recorder: Recorder,
    function: Any,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    preserves: bool,
) -> Iterator[None]:
    """Around the recording of the function's steps."""
    tensors, start = recorder.tensors, len(recorder.steps)
    with recorder.paused():
        state = torch.get_rng_state(), *torch.utils.checkpoint.get_device_states(*args)
        checkpoint = Checkpoint(function, args, kwargs, source_line(), state if preserves else None)
    yield
    with recorder.paused():
        names = (name for step in recorder.steps[start:] for name in step.results + step.targets)
        seen = [tensors.stand_in_if_any(each) for _, each in tensors_in((args, kwargs))]
        seen += [tensors.scope.tensors[name] for name in names]
        checkpoint.results = [tensors.held(e).detach().clone() for e in seen if e.requires_grad]
    if torch.is_grad_enabled():
        recorder.checkpoints.append(checkpoint)


def _on_copies(stand_in: Callable[[Any], Any]) -> Any:
    """A mode under which no tensor from before is written, such as a running statistic."""
    tree_map = torch.utils._pytree.tree_map
    # By `id`. Each entry holds its tensor, so that no id is used twice.
    copies: dict[int, tuple[Any, Any]] = {}

    def own(each: Any) -> Any:
        if torch.is_tensor(each) and id(each) not in copies:
            copies[id(each)] = each, stand_in(each).clone()
        return copies[id(each)][1] if torch.is_tensor(each) else each

    def handle(_: Any, function: Any, kinds: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*tree_map(own, args), **tree_map(own, kwargs or {}))
        copies.update({id(each): (each, each) for _, each in tensors_in(result)})
        return result

    return type("OnCopies", (torch.overrides.TorchFunctionMode,), {"__torch_function__": handle})()
