"""`check` and `check_function` on code with complex numbers."""

import pytest

torch = pytest.importorskip("torch")

from complex_models import MODELS  # noqa: E402
from small_functions import complaint, kernel  # noqa: E402

import gradspec  # noqa: E402
from gradspec import check, check_function  # noqa: E402
from gradspec.checker.record import UserCode, record  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf", "ignore:Casting complex")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def numbers(*shape, dtype=torch.complex64):
    return (torch.randn(shape, dtype=dtype) * 2).requires_grad_()


def reals(*shape):
    return numbers(*shape, dtype=torch.float32)


def leaf(tensor):
    return tensor.detach().requires_grad_()


def failure(fn, *inputs, **options):
    with pytest.raises(gradspec.ConformanceError) as caught:
        check(fn, *inputs, **options)
    return caught.value


def run(error, fn=None):
    exec(error.reproduction, {"__name__": "__main__", "fn": fn})


@pytest.mark.parametrize("mode", ["vjp", pytest.param("all", marks=pytest.mark.slow)])
@pytest.mark.parametrize("model", MODELS)
def test_a_model_passes_as_steps_and_as_a_function(model, mode):
    coverage = check(*model(), mode=mode)
    assert coverage.order == 2 and not coverage.notes
    assert check_function(*model(), mode=mode).order >= 2


class StrayConjugate(torch.overrides.TorchFunctionMode):
    """A backend in which one operator conjugates the gradient of its result."""

    def __init__(self, name):
        super().__init__()
        self.name = name

    def __torch_function__(self, function, kinds, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if function.__name__ == self.name and result.is_complex():
            return result.detach() + (result - result.detach()).conj()
        return result


@pytest.mark.parametrize(
    ("model", "name", "line"),
    list(
        zip(
            MODELS,
            ["mul", "einsum", "fft_fft", "stft", "linear"],
            ["pairs * turns", "torch.einsum", "torch.fft.fft", "torch.stft", "F.linear"],
            strict=True,
        )
    ),
)
def test_a_wrong_conjugate_of_the_backend_is_named_by_its_line(model, name, line):
    with StrayConjugate(name):
        error = failure(*model(), order=1)
        with pytest.raises(AssertionError):
            run(error)
    message = str(error).partition("\n")[0]
    assert line in message and "gradient" in message and "in the backend" in message
    run(error)


@pytest.mark.slow
def test_the_command_takes_complex_code(shell):
    source = (
        "import torch\ninputs = (torch.randn(3, dtype=torch.cfloat).conj().requires_grad_(),)\n"
    )
    (shell.folder / "mine.py").write_text(f"{source}program = lambda z: (z * 2j).exp().imag\n")
    assert shell.gradspec("check", "mine.py").returncode == 0


def assigned(z, x):
    made = z.clone()
    made.real = x
    made.imag = 2
    made.imag *= x
    return made * z


def written_through_the_bits(z, x):
    made = z.clone()
    made.conj().mul_(z)
    made.conj().imag.add_(x)
    return made


def resolved_then_written(z, x):
    """PyTorch's result has the conjugate bit, so `resolve_conj` copies it."""
    signal = torch.fft.ifft(x)
    signal.resolve_conj().mul_(z)
    return signal


@pytest.mark.parametrize(
    "fn",
    [
        assigned,
        written_through_the_bits,
        resolved_then_written,
        lambda z, x: z.mH @ z + z.H @ z.conj() + z.adjoint() @ x.cfloat(),
        lambda z, x: (2 - 1j) * x.cdouble() + torch.exp(-1j * x) / z + z.float(),
        lambda z, x: torch.polar(z.abs(), x) + torch.complex(z.imag, z.angle()),
        lambda z, x: torch.fft.irfft2(torch.fft.fftshift(z), x.shape) * x,
        lambda z, x: torch.istft(x.flatten().stft(4, 1, return_complex=True) * z[0, 0], 4, 1),
    ],
)
@pytest.mark.filterwarnings("ignore:A window was not provided")
def test_the_recording_is_the_code(fn):
    inputs = numbers(2, 3), reals(2, 3)
    program = record(UserCode(fn, inputs), torch, "cpu")
    torch.testing.assert_close(program.run(torch)[1][0], fn(*inputs), rtol=0, atol=0)
    coverage = check(fn, *inputs)
    assert coverage.order == 2 and not (coverage.notes or coverage.unjudged)
    assert not {"real", "imag"} & vars(torch.Tensor).keys()


@pytest.mark.parametrize(
    "views",
    [
        lambda z: (z.conj(), z.mH.mT),
        lambda z: (z._neg_view(), z.conj()._neg_view()),
        lambda z: (z, z.conj().imag),
        lambda z: (z.conj().imag, z.conj()),
    ],
)
def test_inputs_keep_their_bits_and_their_shared_memory(views):
    inputs = [leaf(each) for each in views(numbers(2, 3))]
    made, _ = record(UserCode(torch.mul, inputs), torch, "cpu").run(torch)
    for new, old in zip(made, inputs, strict=True):
        assert torch.equal(new, old) and new.stride() == old.stride()
        assert (new.is_conj(), new.is_neg()) == (old.is_conj(), old.is_neg())
    assert len({each.untyped_storage().data_ptr() for each in made}) == 1
    assert check(torch.mul, *inputs).order == 2


def test_an_input_with_a_history_keeps_its_bit():
    program = record(UserCode(lambda z: z.mul_(2j), [(numbers(3) * 2).conj()]), torch, "cpu")
    assert program.run(torch)[1][0].is_conj()


@pytest.mark.parametrize(
    ("fn", "dtype"),
    [
        (lambda x: torch.view_as_complex(x.half()).real, torch.float32),
        (lambda z: z.chalf(), torch.complex64),
        (lambda z: z * 2, torch.complex32),
    ],
)
def test_complex32_is_refused(fn, dtype):
    with pytest.raises(gradspec.UsageError, match="complex32 cannot be checked"):
        check(fn, leaf(torch.ones(3, 2).to(dtype)))


def test_a_cotangent_must_be_of_the_outputs_kind():
    with pytest.raises(gradspec.UsageError, match="complex just where"):
        record(UserCode(torch.abs, [numbers(2)], cotangents=[numbers(2)]), torch, "cpu")


def test_a_factorisation_that_depends_on_a_phase_is_not_judged():
    coverage = check(lambda z: torch.linalg.svd(z * 2)[1] * z, numbers(3, 3))
    assert "linalg_svd" in coverage.unjudged[0]


@pytest.mark.parametrize(
    ("fn", "words"),
    [
        (lambda z: torch.where(z == 0, 1, z.sin() / z), "the gradient of z is nan"),
        (
            lambda z: torch.complex(z.real, z.imag.relu() - (-z.imag).relu()),
            "the imaginary part of the gradient of z at [1] is 0",
        ),
    ],
)
def test_a_gradient_that_is_not_the_slope_is_the_users_fault(fn, words):
    error = failure(fn, leaf(torch.tensor([1 + 1j, 0])), order=1)
    assert words in str(error) and "in your code" in str(error)
    with pytest.raises(AssertionError):
        run(error)


def product(conjugate):
    def gradient(v, z, w):
        return v * conjugate(w), v * conjugate(z)

    return kernel(torch.mul, gradient, once=False)


def test_a_custom_function_without_its_conjugate_is_named_by_its_line():
    def layer(multiply):
        return lambda x, w: torch.fft.irfft(multiply(torch.fft.rfft(x), w))

    inputs = reals(2, 4), numbers(2, 3)
    assert "black box" in str(check(layer(product(torch.conj)), *inputs))
    error = failure(layer(wrong := product(lambda z: z)), *inputs)
    assert "multiply(torch.fft.rfft(x), w)" in str(error) and "in your code" in str(error)
    run(error, product(torch.conj))
    with pytest.raises(AssertionError):
        run(error, wrong)


def memory_of(z):
    """What a kernel reads through the pointer."""
    return torch.empty(0, dtype=z.dtype).set_(
        z.untyped_storage(), z.storage_offset(), z.shape, z.stride()
    )


def resolved(z):
    return z.resolve_conj().resolve_neg()


def test_a_custom_function_gets_the_bit_that_it_had_in_the_model():
    raw = kernel(lambda z: memory_of(z) * 2, lambda v, z: v * 2)
    check(raw, numbers(3))
    assert "own strides and bits" in str(failure(lambda z: raw(z.conj()), numbers(3)))


def rotation(of_input=resolved, of_cotangent=resolved, turn=-2j):
    return kernel(
        lambda z: memory_of(of_input(z)) * 2j, lambda v, z: memory_of(of_cotangent(v)) * turn
    )


@pytest.mark.parametrize("reference", [None, lambda z: z * 2j])
@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        ({"turn": 2j}, "on the example: the "),
        ({"of_cotangent": lambda v: v.real + 0j}, "on the example: the "),
        ({"of_input": torch.resolve_neg}, "input0 has the conjugate bit: the real part"),
        ({"of_input": torch.resolve_conj}, "input0 has the negative bit"),
        ({"of_cotangent": torch.resolve_neg}, "cotangent of the output has the conjugate bit"),
        ({"of_cotangent": torch.resolve_conj}, "cotangent of the output has the negative bit"),
    ],
)
def test_a_fault_is_caught_and_its_twin_passes(wrong, words, reference):
    z = numbers(3, 4)
    check_function(rotation(), z, reference=reference)
    error = complaint(rotation(**wrong), z, reference=reference)
    assert words in str(error).partition("\n")[0]
    run(error, rotation())
    with pytest.raises(AssertionError):
        run(error, rotation(**wrong))


def test_only_complex_code_meets_a_real_tensor_with_the_negative_bit():
    def scaling(by):
        return kernel(lambda x: memory_of(x) * by, lambda v, x: (v * by.conjugate()).real)

    check_function(scaling(2.0), reals(3))
    assert "input0 has the negative bit" in str(complaint(scaling(2j), reals(3)))


def test_a_real_result_is_no_complex_one():
    error = complaint(torch.view_as_real, numbers(3), reference=lambda z: z)
    assert "the output is real, but the reference gives a complex tensor" in str(error)
    with pytest.raises(AssertionError):
        run(error)


class Square(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(z):
        return z * z

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx, v):
        return v * 2 * ctx.saved_tensors[0].conj()

    @staticmethod
    def jvp(ctx, d):
        return d * 2 * ctx.saved_tensors[0]


class ConjugatedTangent(Square):
    @staticmethod
    def jvp(ctx, d):
        return d * 2 * ctx.saved_tensors[0].conj()


class WrongSecondGradient(Square):
    @staticmethod
    def backward(ctx, v):
        (z,) = ctx.saved_tensors
        return v * 2 * (z.detach().conj() + (z - z.detach()))


@pytest.mark.parametrize("reference", [None, torch.square])
@pytest.mark.parametrize(
    ("wrong", "mode", "words"),
    [(ConjugatedTangent, "jvp", "tangent"), (WrongSecondGradient, "vjp", "second gradient")],
)
def test_a_conjugate_in_another_derivative_is_caught(wrong, mode, words, reference):
    z = numbers(2, 3)
    check_function(Square.apply, z, reference=reference, mode=mode)
    error = complaint(wrong.apply, z, reference=reference, mode=mode)
    assert words in str(error).partition("\n")[0]
    with pytest.raises(AssertionError):
        exec(error.reproduction.replace("fn = ", "_ = "), {"fn": wrong.apply})


def hermitian():
    z = numbers(3, 3)
    return leaf(z @ z.mH + torch.eye(3))


@pytest.mark.parametrize("has_reference", [False, True])
@pytest.mark.parametrize(
    ("fn", "inputs"),
    [
        (torch.exp, lambda: [numbers(3, 4)]),
        (torch.angle, lambda: [numbers(3, 4, dtype=torch.complex128)]),
        (torch.sqrt, lambda: [leaf(torch.tensor([-4, 2, 1j]))]),
        (torch.div, lambda: [leaf(numbers(4, 3).mH), reals(3, 4)]),
        (torch.fft.rfft, lambda: [reals(3, 4)]),
        (torch.linalg.cholesky, lambda: [hermitian()]),
    ],
)
def test_pytorchs_operators_pass(fn, inputs, has_reference):
    assert check_function(fn, *inputs(), reference=fn if has_reference else None).order == 2


def test_another_formula_may_overflow_in_another_way():
    def exp(z):
        return torch.polar(z.real.exp(), z.imag)

    torch.manual_seed(1)
    check_function(kernel(exp, lambda v, z: v * exp(z).conj()), numbers(8, 16), reference=torch.exp)


def test_other_sizes_stay_on_the_unit_circle():
    """Only there does a division undo the turn as the conjugate does."""
    turn = kernel(torch.mul, lambda v, z, w: (v / w, None))
    inputs = numbers(4), numbers(4).detach().sgn()
    assert check_function(turn, *inputs, shapes=("n", "n")).variations > 40
