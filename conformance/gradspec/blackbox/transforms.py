"""The lines of a trial in forward mode and under `vmap`."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Mapping

from gradspec.blackbox.trial import Quantity, Trial, cotangent_name, grad_line, variable_of
from gradspec.model.derivatives import tuple_of

SAMPLES = 3


def definition(name: str, parameters: Iterable[str], *body: str) -> str:
    return f"def {name}({', '.join(parameters)}):\n" + textwrap.indent("\n".join(body), "    ")


def by_dual_tensors(trial: Trial) -> None:
    moved, tangents = _give_tangents(trial)
    trial.do("from torch.autograd import forward_ad")
    trial.do(definition("_moved", moved, f"return {trial.call}"))
    duals = (f"forward_ad.make_dual({x}, {t})" for x, t in zip(moved, tangents, strict=True))
    trial.forward(
        "with forward_ad.dual_level():\n"
        f"    outputs = _moved({', '.join(duals)})\n"
        "    outputs, tangents = zip(*map(forward_ad.unpack_dual, outputs))"
    )
    _note_tangents(trial, 1, "tangents")


def by_jvp(trial: Trial) -> None:
    moved, tangents = _give_tangents(trial)
    trial.do(definition("_moved", moved, f"return {trial.call}"))
    trial.forward(f"outputs, tangents = {_jvp('_moved', moved, tangents)}")
    _note_tangents(trial, 1, "tangents")


def by_jvp_of_jvp(trial: Trial) -> None:
    moved, tangents = _give_tangents(trial)
    for name in moved:
        trial.give(f"_d_{name}", trial.point.directions[name], name)
    trial.do(definition("_moved", moved, f"return {trial.call}"))
    inner = _jvp("_moved", moved, [f"_d_{name}" for name in moved])
    trial.do(definition("_tangents", moved, f"return {inner}"))
    trial.forward(f"(outputs, tangents), (_, second) = {_jvp('_tangents', moved, tangents)}")
    _note_tangents(trial, 1, "tangents")
    _note_tangents(trial, 2, "second")


def by_jvp_of_vjp(trial: Trial) -> None:
    _give_cotangents(trial)
    moved, tangents = _give_tangents(trial)
    _define_gradients(trial, moved)
    trial.forward(f"(outputs, grads), (_, second) = {_jvp('_gradients', moved, tangents)}")
    _note_gradients(trial)
    for at, name in enumerate(trial.subject.tracked):
        trial.note(Quantity(2, name), f"second[{at}]", f"the tangent of the gradient of {name}")


def in_a_loop(batched: Iterable[str], trial: Trial) -> None:
    """What `vmap` stands for. Each sample draws the same random numbers."""
    vectors, tracked = _give_cotangents(trial), list(trial.subject.tracked)
    outputs = [f"outputs[{at}]" for at in trial.point.cotangents]
    body = [
        "torch.manual_seed(0)",
        *(f"{name} = {name}.clone().requires_grad_()" for name in tracked),
        f"outputs = {trial.call}",
        grad_line("grads", outputs, tracked, vectors, ", materialize_grads=True"),
        "return [[each.clone() for each in part] for part in (outputs, grads)]",
    ]
    parameters = [*trial.subject.example, *vectors]
    trial.do(definition("_sample", parameters, *body))
    passed = ", ".join(each + "[_at]" * (each in (*batched, *vectors)) for each in parameters)
    trial.forward(
        f"_samples = zip(*(_sample({passed}) for _at in range({SAMPLES})))\n"
        "outputs, grads = ([torch.stack(each) for each in zip(*part)] for part in _samples)"
        + "\noutputs = [each[0] for each in outputs]"
        * (not batched)
    )
    _note_gradients(trial)


def per_sample(dims: Mapping[str, int], trial: Trial) -> None:
    """`dims` has the dimension of the batch, by input and cotangent that has one."""
    inputs, vectors = list(trial.subject.example), _give_cotangents(trial)
    _move_batches(trial, dims)

    def vmapped(function: str, names: list[str]) -> str:
        in_dims = tuple_of([str(dims.get(each)) for each in names])
        return f"torch.func.vmap({function}, {in_dims}, randomness='same')({', '.join(names)})"

    trial.do(definition("_values", inputs, f"return {trial.call}"))
    trial.forward(f"outputs = {vmapped('_values', inputs)}")
    if not trial.use.order:
        return
    _define_gradients(trial, inputs + vectors)
    trial.do("torch.manual_seed(0)")
    trial.watching("backward", f"_, grads = {vmapped('_gradients', inputs + vectors)}")
    _note_gradients(trial)


def with_batched_cotangents(dims: Mapping[str, int], trial: Trial) -> None:
    """Without `dims` by `is_grads_batched`, which has other batching rules than `vmap`."""
    trial.forward()
    vectors, by = _give_cotangents(trial), trial.tracked
    outputs = [f"outputs[{at}]" for at in trial.point.cotangents]
    if dims:
        _move_batches(trial, dims)
        line = grad_line("grads", outputs, by, vectors, ", materialize_grads=True")
        trial.do(definition("_gradients", vectors, line, "return grads"))
        in_dims = tuple_of([str(dims[each]) for each in vectors])
        line = f"grads = torch.func.vmap(_gradients, {in_dims})({', '.join(vectors)})"
    else:
        line = grad_line("grads", outputs, by, vectors, ", is_grads_batched=True")
    trial.watching("backward", line)
    for at, name in enumerate(by):
        if trial.names["grads"][at] is not None:
            trial.note(Quantity(1, name), f"grads[{at}]")
        else:
            zeros = f"torch.zeros({SAMPLES}, *{name}.shape, dtype={name}.dtype)"
            trial.note(Quantity(1, name), zeros)


def _jvp(function: str, primals: list[str], tangents: list[str]) -> str:
    return f"torch.func.jvp({function}, {tuple_of(primals)}, {tuple_of(tangents)})"


def _give_tangents(trial: Trial) -> tuple[list[str], list[str]]:
    """The variables that move, and those of their tangents."""
    moved = [variable_of(key) for key in trial.use.moved]
    for key, name in zip(trial.use.moved, moved, strict=True):
        trial.give(f"_t_{name}", trial.point.outer[key], name)
        trial.watch(f"_t_{name}", f"the tangent of {name}")
    return moved, [f"_t_{name}" for name in moved]


def _give_cotangents(trial: Trial) -> list[str]:
    for at, each in trial.point.cotangents.items():
        trial.give(cotangent_name(at), each)
    return [cotangent_name(at) for at in trial.point.cotangents]


def _move_batches(trial: Trial, dims: Mapping[str, int]) -> None:
    for name, dim in dims.items():
        if dim:
            trial.do(f"{name} = {name}.movedim(0, {dim}).contiguous()")


def _define_gradients(trial: Trial, parameters: list[str]) -> None:
    tracked, reached = trial.subject.tracked, trial.point.cotangents
    outputs = tuple_of([f"outputs[{at}]" for at in reached])
    body = [
        definition("_reached", tracked, f"outputs = {trial.call}", f"return {outputs}, outputs"),
        f"_, _pull, outputs = torch.func.vjp(_reached, {', '.join(tracked)}, has_aux=True)",
        f"return outputs, _pull({tuple_of([cotangent_name(at) for at in reached])})",
    ]
    trial.do(definition("_gradients", parameters, *body))


def _note_gradients(trial: Trial) -> None:
    trial.note_gradients(1, "grads", {name: name for name in trial.subject.tracked})


def _note_tangents(trial: Trial, order: int, variable: str) -> None:
    for at in trial.point.cotangents:
        code, label = f"{variable}[{at}]", f"the {'second ' * (order - 1)}tangent of "
        if trial.names[variable][at] is None:
            zeros = f"torch.zeros_like({trial.plain(f'outputs[{at}]')})"
            code, label = f"({zeros} if {code} is None else {code})", "the dropped tangent of "
        trial.note(Quantity(order, at), code, label + trial.subject.output(at))
