"""Recurrent layers, without dropout and without packed sequences."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from ..composite import composite
from ..errors import require
from ..promotion import identical_floating
from ..registry import Forms
from ..tensors import Tensor
from .blas import linear
from .joining import stack
from .shape import cat

# The hidden state, and for an LSTM also that of the cell.
State = Sequence[Tensor]
# Gets the weighted input, the weighted hidden state, and the state.
Cell = Callable[[Any, Any, State], State]


def _lstm_cell(of_input: Any, of_hidden: Any, state: State) -> State:
    admit, forget, candidate, emit = (of_input + of_hidden).chunk(4, -1)
    memory = forget.sigmoid() * state[1] + admit.sigmoid() * candidate.tanh()
    return emit.sigmoid() * memory.tanh(), memory


def _gru_cell(of_input: Any, of_hidden: Any, state: State) -> State:
    new, old = of_input.chunk(3, -1), of_hidden.chunk(3, -1)
    reset, update = (new[0] + old[0]).sigmoid(), (new[1] + old[1]).sigmoid()
    candidate = (new[2] + reset * old[2]).tanh()
    return [candidate + update * (state[0] - candidate)]


def _swept(
    cell: Cell, gates: int, input: Tensor, state: State, weights: Sequence[Tensor]
) -> tuple[Tensor, State]:
    """One layer in one direction. An odd weight at the end projects the output."""
    projection = weights[-1] if len(weights) % 2 else None
    biases = weights[2:4] if len(weights) > 3 else (None, None)
    fits = {len(each) for each in weights[: len(weights) // 2 * 2] if each.ndim}
    require(fits == {gates * state[-1].shape[1]}, "the weights do not fit the state")
    outputs = []
    for each in linear.function(input, weights[0], biases[0]).unbind():
        state = cell(each, linear.function(state[0], weights[1], biases[1]), state)
        if projection is not None:
            state = [state[0] @ projection.t(), state[1]]
        outputs.append(state[0])
    return stack(outputs), state


def _declare(name: str, cell: Cell, gates: int) -> None:
    def layers(
        input: Tensor,
        hx: Tensor | Sequence[Tensor],
        params: Sequence[Tensor],
        has_biases: bool,
        num_layers: int,
        dropout: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> tuple[Tensor, ...]:
        """Gives the last layer's outputs, and the final states of every layer and direction."""
        require(not (dropout and train), "the reference has no dropout here", NotImplementedError)
        states, directions = [hx] if isinstance(hx, Tensor) else hx, 1 + bidirectional
        require(all(each.ndim == 3 for each in (input, *states)), "expected batches of sequences")
        input, sweeps = input.transpose(0, int(batch_first)), num_layers * directions
        fits = all(each.shape[:2] == (sweeps, input.shape[1]) for each in states)
        require(
            fits and len(input), "expected a sequence, and a state for each layer and direction"
        )
        count, finals = len(params) // sweeps, []
        require(count // 2 == 1 + has_biases, "a weight or a bias is missing")
        for layer in range(num_layers):
            outputs = []
            for at, flipped in enumerate([(), (0,)][:directions], layer * directions):
                own = [each[at] for each in states], params[at * count : (at + 1) * count]
                output, final = _swept(cell, gates, input.flip(flipped), *own)
                outputs.append(output.flip(flipped))
                finals.append(final)
            input = cat(outputs, -1)
        return input.transpose(0, int(batch_first)), *map(stack, zip(*finals, strict=True))

    layers.__name__ = name
    saves = "input hx params result0 result1 result2"
    composite("recurrent", Forms.FUNCTION, saves, dtype=identical_floating)(layers)


_declare("lstm", _lstm_cell, 4)
_declare("gru", _gru_cell, 3)
