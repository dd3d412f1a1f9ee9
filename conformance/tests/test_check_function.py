"""Each variation of `check_function` catches a faulty Function, and passes its twin."""

import re

import pytest

torch = pytest.importorskip("torch")

from small_functions import (  # noqa: E402
    as_if_contiguous,
    complaint,
    function,
    headline,
    kernel,
    normal,
    sine,
)

from gradspec import check_function  # noqa: E402

PAIRS = {}


def pair(words, reference=torch.sin, shapes=((3, 4),), **options):
    """Registers a function from `buggy` to a callable, with the words that its failure has."""

    def register(make):
        PAIRS[make.__name__] = make, words, reference, shapes, options
        return make

    return register


def product_pair(words):
    return pair(words, torch.mul, ((3, 4), (3, 4)))


def misreading(is_misread):
    """Reads another element wherever the layout is of that kind."""
    return lambda x: x.flip(-1) if is_misread(x) else x


@pair("the cotangent of the output is transposed: the gradient of input0")
def cotangent_strides(buggy):
    return sine(lambda v, x: as_if_contiguous(v if buggy else v.contiguous()) * x.cos())


@pair("the cotangent of the output is strided")
def cotangent_gaps(buggy):
    read = misreading(lambda v: buggy and min(v.stride()) > 1)
    return sine(lambda v, x: read(v) * x.cos())


@pair("expanded, as from sum")
def expanded_cotangent(buggy):
    return sine(lambda v, x: (as_if_contiguous(v) if buggy and 0 in v.stride() else v) * x.cos())


@pair("on the example: the gradient of")
def uneven_cotangent(buggy):
    return sine(lambda v, x: (v.mean() if buggy else v) * x.cos())


@pair(r"only the output\[1\] is used", lambda x: (x.sin(), x * 2))
def absent_cotangent(buggy):
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(x)
        return x.sin(), x * 2

    def backward(ctx, v, w):
        if v is None:
            return None if buggy else w * 2
        return v * ctx.saved_tensors[0].cos() + (0 if w is None else w * 2)

    return function(forward, backward)


def misread_input(words, is_misread, shape=(3, 4)):
    def make(buggy):
        read = misreading(lambda x: buggy and is_misread(x))
        return kernel(lambda x: read(x).sin(), lambda v, x: v * x.cos())

    make.__name__ = words
    pair(words, shapes=(shape,))(make)


misread_input("is transposed:", lambda x: x.stride() == (1, 3))
misread_input("is strided", lambda x: min(x.stride()) > 1)
misread_input("is a slice of longer rows", lambda x: x.stride(0) > 4 and x.stride(1) == 1)
misread_input("is at an offset", lambda x: x.storage_offset())
misread_input("first dimension, expanded", lambda x: 0 in x.stride())
misread_input("first dimensions", lambda x: x.stride(1) > x.stride(0), (2, 3, 4))
misread_input("middle dimensions", lambda x: x.stride()[1:] == (4, 8, 1), (2, 2, 3, 4))
misread_input("is channels-last", lambda x: x.stride(1) == 1, (2, 2, 3, 4))


@product_pair("as the same tensor")
def same_tensor(buggy):
    def gradient(v, x, y):
        return v * y, None if buggy and x.data_ptr() == y.data_ptr() else v * x

    return kernel(torch.mul, gradient)


@product_pair("only y requires grad")
def subset(buggy):
    def forward(ctx, x, y):
        ctx.save_for_backward(x, y)
        return x * y

    def backward(ctx, v):
        x, y = ctx.saved_tensors
        return v * y, v * x if ctx.needs_input_grad[0 if buggy else 1] else None

    return function(forward, backward)


@pair("under no_grad")
def inference_path(buggy):
    return lambda x: x.sin() if torch.is_grad_enabled() or not buggy else x.tanh()


@pair("backward runs twice")
def write_to_an_intermediate(buggy):
    def forward(ctx, x):
        ctx.save_for_backward(x.cos())
        return x.sin()

    def backward(ctx, v):
        (slope,) = ctx.saved_tensors
        return slope.data.mul_(v) if buggy else slope * v

    return function(forward, backward)


@pair("a second call comes before backward")
def shared_state(buggy):
    shared = {}

    def forward(ctx, x):
        ctx.state = shared if buggy else {}
        ctx.state["slope"] = x.cos()
        return x.sin()

    return function(forward, lambda ctx, v: v * ctx.state["slope"])


def keeping(buggy, kept, value, slope):
    def forward(ctx, x):
        tensor = kept(x, y := value(x))
        ctx.kept = tensor.detach() if buggy else tensor.clone()
        return y

    return function(forward, lambda ctx, v: v * slope(ctx.kept))


@pair("x is overwritten before backward")
def unsaved_input(buggy):
    return keeping(buggy, lambda x, y: x, torch.sin, torch.cos)


@pair("the output is overwritten before backward", torch.tanh)
def unsaved_output(buggy):
    return keeping(buggy, lambda x, y: y, torch.tanh, lambda y: 1 - y * y)


@pair("to second order: the second gradient")
def second_order(buggy):
    return sine(lambda v, x: v * (x.detach() if buggy else x).cos(), once=False)


@pair("forward writes to input0; if that is meant, name it in `mutates`")
def write_in_forward(buggy):
    def value(x):
        y = x.sin()
        x.data.mul_(1 + buggy)
        return y

    return kernel(value, lambda v, x: v * x.cos())


@pair("backward writes to input0")
def write_to_a_saved_input(buggy):
    return sine(lambda v, x: v * (x.data.cos_() if buggy else x.cos()))


@pair("backward writes to the cotangent")
def write_to_the_cotangent(buggy):
    return sine(lambda v, x: v.mul_(x.cos()) if buggy else v * x.cos())


@pair("the output shares memory with", torch.clone)
def hidden_alias(buggy):
    return kernel(lambda x: x.data if buggy else x.clone(), lambda v, x: v)


@pair("without raising its version", lambda x: x.mul_(2), mutates=(-1,))
def uncounted_write(buggy):
    def forward(ctx, x):
        x.data.mul_(2)
        if buggy:
            return x.clone()
        ctx.mark_dirty(x)
        return x

    return function(forward, lambda ctx, v: v * 2)


@pair("has large values", lambda x: torch.nn.functional.softplus(x, threshold=700))
def overflow(buggy):
    slope = (lambda x: x.exp() / (1 + x.exp())) if buggy else torch.sigmoid
    return kernel(lambda x: x.logaddexp(x.new_zeros(())), lambda v, x: v * slope(x))


@pytest.mark.parametrize("has_reference", [True, False])
@pytest.mark.parametrize("name", PAIRS)
def test_the_fault_is_caught_and_reproduced_and_the_twin_passes(name, has_reference):
    make, words, reference, shapes, options = PAIRS[name]
    inputs = [normal(*shape, seed=at) for at, shape in enumerate(shapes)]
    options = {**options, "reference": reference if has_reference else None}
    assert check_function(make(False), *inputs, **options).order >= 1
    error = complaint(make(True), *inputs, **options)
    assert re.search(words, str(error).partition("\n")[0])
    exec(error.reproduction, {"fn": make(False)})
    with pytest.raises(AssertionError):
        exec(error.reproduction, {"fn": make(True)})


@pytest.mark.parametrize("shapes", [("3 cols",), lambda size: normal(3, size)])
def test_other_sizes_show_a_tail_that_is_left_out(shapes):
    block = sine(lambda v, x: v * x.cos() * (torch.arange(x.shape[1]) < 16))
    check_function(block, normal(3, 4))
    assert re.match("(cols|the size) is 17: ", headline(block, normal(3, 4), shapes=shapes))


@pytest.mark.parametrize("reference", [torch.sin, None])
def test_a_path_that_loses_the_graph_at_some_size_fails(reference):
    def fn(x):
        return x.sin() if len(x) < 33 else x.detach().sin()

    assert "n is 33: the gradient" in headline(fn, normal(4), shapes=("n",), reference=reference)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_kernel_with_one_dtype_needs_no_reference(dtype):
    def only(factor):
        def value(x):
            assert x.dtype is dtype
            return x.float().sin().to(dtype)

        return kernel(value, lambda v, x: (factor * v.float() * x.float().cos()).to(dtype))

    assert check_function(only(1), normal(4, 8, dtype=dtype)).order == 1
    factor = 1.01 if dtype is torch.float32 else 1.25
    assert "finite differences" in headline(only(factor), normal(4, 8, dtype=dtype))


def test_tensors_in_keywords_and_containers_are_varied():
    product = kernel(torch.mul, lambda v, x, y: (v * y, as_if_contiguous(v * 1) * x))

    def fn(parts, *, scale):
        return {"y": product(parts["x"], scale), "count": (scale > 0).sum()}

    found = headline(fn, {"x": normal(3, 4)}, kwargs={"scale": normal(3, 4, seed=1)})
    assert "the cotangent of the output['y'] is transposed: the gradient of scale" in found


def test_a_number_without_dimensions_is_checked():
    assert check_function(torch.sin, normal()).order == 2
    assert "the gradient of input0 is" in headline(sine(lambda v, x: v), normal())


def test_an_integer_output_is_held_to_the_reference_exactly():
    def counting(extra):
        return lambda x: (x.sin(), (x > 0).sum() + 10**7 + extra)

    check_function(counting(0), normal(4), reference=counting(0))
    assert "the output[1] is" in headline(counting(1), normal(4), reference=counting(0))


def test_a_custom_operator_is_checked():
    @torch.library.custom_op("check_function_test::double", mutates_args=())
    def double(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    with pytest.raises(Exception, match="no autograd formula"):
        check_function(double, normal(3, 4))
    double.register_autograd(lambda ctx, v: v * 2)
    assert check_function(double, normal(3, 4)).order == 2
    double.register_autograd(lambda ctx, v: as_if_contiguous(v) * 2)
    assert "is transposed" in headline(double, normal(3, 4))
