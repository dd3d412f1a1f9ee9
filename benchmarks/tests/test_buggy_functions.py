"""Every bug is real, and every twin is right in the uses that are ordinary for a Function."""

import itertools
from dataclasses import replace

import pytest

torch = pytest.importorskip("torch")

from buggy_functions import PAIRS, rivals  # noqa: E402
from buggy_functions.witnesses import (  # noqa: E402
    REFUSALS,
    WITNESSES,
    agrees,
    gradients,
    loss,
    pattern,
    shows_a_bug,
)

every_pair = pytest.mark.parametrize("name", PAIRS)

LAYOUTS = {
    "contiguous": lambda x: x.clone(),
    "transposed": lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    "stepped": lambda x: torch.stack([x, x], -1)[..., 1],
    "padded": lambda x: torch.cat([x, x], -1)[..., x.shape[-1] :],
    "expanded": lambda x: x[..., :1].expand(x.shape),
}


def ordinary(example, layout=LAYOUTS["contiguous"], grad_layout=LAYOUTS["contiguous"]):
    """A use that sees the outputs, two backward passes, and the inputs and gradients afterwards."""

    def use(f, *inputs):
        arguments = [
            x.clone() if i in example.mutates else layout(x) if torch.is_tensor(x) else x
            for i, x in enumerate(inputs)
        ]
        output = f(*arguments)
        outputs = output if isinstance(output, tuple) else (output,)
        offered = [grad_layout(pattern(x)) if x.ndim else pattern(x) for x in outputs]
        roots = [x for x in outputs if x.requires_grad]
        grads = [grad for x, grad in zip(outputs, offered, strict=True) if x.requires_grad]
        wanted = [x for x in inputs if getattr(x, "requires_grad", False)]
        first = torch.autograd.grad(roots, wanted, grads, retain_graph=True)
        second = torch.autograd.grad(roots, wanted, grads)
        return [*outputs, *first, *second, *offered, *filter(torch.is_tensor, arguments)]

    return use


def resized(example, dimension, size):
    inputs = list(example.inputs)
    for i, names in enumerate(example.shapes):
        if names and dimension in names.split():
            axis, x = names.split().index(dimension), inputs[i]
            picked = x.detach().index_select(axis, torch.arange(size) % x.shape[axis])
            inputs[i] = picked.requires_grad_(x.requires_grad)
    return replace(example, inputs=tuple(inputs))


def test_every_pair_has_a_witness():
    assert len(PAIRS) == 32
    assert WITNESSES.keys() == PAIRS.keys()


@every_pair
def test_the_witness_shows_the_bug(name):
    assert shows_a_bug(name, buggy=True)


@every_pair
def test_the_witness_clears_the_twin(name):
    if name in REFUSALS:
        with pytest.raises(RuntimeError, match=REFUSALS[name]):
            shows_a_bug(name, buggy=False)
    else:
        assert not shows_a_bug(name, buggy=False)


@every_pair
def test_the_twin_takes_any_strides(name):
    twin = PAIRS[name](False)
    for label, layout in LAYOUTS.items():
        assert agrees(name, twin, ordinary(twin, grad_layout=layout)), label
        # Constant rows would leave some gradients with nothing but rounding in them.
        if label != "expanded":
            assert agrees(name, twin, ordinary(twin, layout=layout)), label


@every_pair
def test_the_twin_takes_any_subset_requiring_grad(name):
    twin = PAIRS[name](False)
    positions = [i for i, x in enumerate(twin.inputs) if getattr(x, "requires_grad", False)]
    for count in range(1, len(positions)):
        for frozen in itertools.combinations(positions, count):
            inputs = tuple(x.detach() if i in frozen else x for i, x in enumerate(twin.inputs))
            assert agrees(name, replace(twin, inputs=inputs), ordinary(twin)), frozen


@pytest.mark.parametrize("name", [name for name in PAIRS if PAIRS[name](False).shapes])
def test_the_twin_takes_other_sizes(name):
    twin = PAIRS[name](False)
    dimensions = {word for names in twin.shapes if names for word in names.split()}
    for dimension, size in itertools.product(filter(str.isalpha, sorted(dimensions)), (3, 67)):
        assert agrees(name, resized(twin, dimension, size), ordinary(twin)), (dimension, size)


@every_pair
def test_the_twin_takes_an_empty_batch_or_refuses_it(name):
    twin = PAIRS[name](False)
    rows = len(twin.inputs[0])
    inputs = [
        x[:0] if torch.is_tensor(x) and len(x) == rows and name != "embedding" else x
        for x in twin.inputs
    ]
    if name == "embedding":
        inputs[1] = inputs[1][:0]
    if name == "batch_norm":
        with pytest.raises(ValueError, match="two rows"):
            twin.function.apply(*inputs)
    else:
        assert agrees(name, replace(twin, inputs=tuple(inputs)), ordinary(twin))


@every_pair
def test_the_twin_has_a_right_second_derivative_or_refuses_one(name):
    twin = PAIRS[name](False)

    def use(f, *inputs):
        output = f(*(x.clone() if i in twin.mutates else x for i, x in enumerate(inputs)))
        first = output[0] if isinstance(output, tuple) else output
        slopes = gradients(loss(output) + first.square().sum(), inputs, create_graph=True)
        loss(tuple(slopes)).backward()
        return [x.grad for x in inputs if getattr(x, "requires_grad", False)]

    if hasattr(twin.function.backward, "__wrapped__"):
        with pytest.raises(RuntimeError, match="once_differentiable"):
            use(twin.function.apply, *twin.inputs)
    else:
        assert agrees(name, twin, use)


def test_gradcheck_tells_a_pair_apart():
    assert rivals.gradcheck_fails(PAIRS["gelu"](True)) is True
    assert rivals.gradcheck_fails(PAIRS["gelu"](False)) is False


@pytest.mark.slow
def test_opcheck_tells_a_pair_apart():
    assert rivals.opcheck_fails(PAIRS["cross_entropy"](True)) is True
    assert rivals.opcheck_fails(PAIRS["cross_entropy"](False)) is False


@pytest.mark.slow
@every_pair
def test_no_rival_objects_to_the_twin(name):
    assert not rivals.gradcheck_fails(PAIRS[name](False))
    assert not rivals.opcheck_fails(PAIRS[name](False))
