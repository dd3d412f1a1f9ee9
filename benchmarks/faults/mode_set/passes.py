"""Faults that take a third pass, a recomputation, a partial pass or an earlier call to show."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
import torch.utils.checkpoint
from torch import Tensor

from ..engine import ENGINE
from ..planting import Behaviour, Call, amend_gradient, attribute, fault, kernels
from ..witnesses import doubles, gradient, sample, variable


@fault(
    "elementwise",
    "sigmoid",
    kernels("sigmoid_backward"),
    lambda: gradient(torch.sigmoid, sample(3), order=3),
    mode="third",
)
def sigmoid_double_backward_detaches_result(call: Call) -> Tensor:
    """The double backward of sigmoid takes its factor 1 - 2y from a detached result."""
    result = call.real()
    if result.requires_grad:
        first, factor = call.grad_output, 1 - 2 * call.output.detach()
        amend_gradient(
            result,
            1,
            lambda right, second: second * first * factor if right.requires_grad else right,
        )
    return result


def _both_checkpoints(behaviour: Behaviour, undo: ExitStack) -> None:
    """Plants beneath `checkpoint`, which a program may have imported by name already."""
    module = torch.utils.checkpoint
    # The numbers say where each takes preserve_rng_state.
    attribute(module.CheckpointFunction, "forward")(partial(behaviour, 2), undo)
    attribute(module, "_checkpoint_without_reentrant_generator")(partial(behaviour, 1), undo)


def _recomputes_the_same_noise() -> bool:
    drawn = []

    def noisy(x: Tensor) -> Tensor:
        drawn.append(torch.rand_like(x))
        return x * drawn[-1]

    with torch.random.fork_rng(devices=[]):
        result = torch.utils.checkpoint.checkpoint(noisy, variable(3), use_reentrant=True)
        result.backward(sample(3))
    return bool(drawn[0].tolist() == drawn[1].tolist())


@fault("random", "", _both_checkpoints, _recomputes_the_same_noise, mode="checkpoint")
def recomputation_draws_new_noise(place: int, real: Behaviour, /, *args: Any, **kwargs: Any) -> Any:
    """checkpoint does not rewind the generator, so backward sees other noise than forward did."""
    return real(*args[:place], False, *args[place + 1 :], **kwargs)


def _gradients_by_leaf_and_intermediate() -> Any:
    x = variable(2)
    hidden = x.exp()
    return torch.autograd.grad(hidden.sin(), (x, hidden), sample(2))


def _silence(place: int, cotangents: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(
        each * 0 if index == place and each is not None else each
        for index, each in enumerate(cotangents)
    )


@fault("graph", "", ENGINE, _gradients_by_leaf_and_intermediate, mode="partial")
def pass_stops_at_requested_intermediate(
    real: Behaviour, roots: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """A gradient asked for at an intermediate goes no further, so inputs behind it miss a term."""
    # torch.autograd.grad and backward both pass the inputs fourth.
    with ExitStack() as hooks:
        for each in args[3]:
            if isinstance(each, Tensor) and each.grad_fn is not None:
                # A node's pre-hooks run after the engine has taken the requested gradient.
                hooks.enter_context(
                    each.grad_fn.register_prehook(partial(_silence, each.output_nr))
                )
        return real(roots, *args, **kwargs)


def _prelu_with_plans(behaviour: Behaviour, undo: ExitStack) -> None:
    """Gives each planting a cache of its own, so that no state outlives it."""
    kernels("_prelu_kernel")(partial(behaviour, []), undo)


def _train_after_evaluating() -> Any:
    x, slope = doubles([-1, 2]), variable(1)
    with torch.no_grad():
        F.prelu(x, slope)
    return torch.autograd.grad(F.prelu(x, slope), slope, sample(2))


@fault("activation", "prelu", _prelu_with_plans, _train_after_evaluating, mode="second-call")
def prelu_reuses_plan_made_without_grad(plans: list[Any], call: Call) -> Tensor:
    """Right after a call of the same sizes under no_grad, prelu treats its weight as a constant."""
    key = call.self.shape, call.weight.shape, call.self.dtype
    # Backward plans afresh, or a reentrant checkpoint would count as a second call.
    stale = plans == [key] and torch._C._current_graph_task_id() == -1
    plans[:] = [] if torch.is_grad_enabled() else [key]
    result = call.real()
    if stale:
        amend_gradient(result, 1, lambda right, _: torch.zeros_like(right))
    return result
