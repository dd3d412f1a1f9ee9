"""Breaks the reference in the backend's process, in the way that the variable FAULT names."""

import os
import time

import refgrad
from refgrad import Tensor
from refgrad.ops.ranking import Ranked
from refgrad.refusals import Checkpoint

_FAULTS = {}


def replaces(name, owner=Tensor):
    def register(faulty):
        _FAULTS[faulty.__name__] = owner, name, faulty

    return register


@replaces("cosh")
def off_in_the_tenth_digit(real, x):
    return real(x) * (1 + 1e-10)


@replaces("erf")
def gradient_doubled(real, x):
    return 2 * real(x) - real(x).detach()


@replaces("exp")
def slope_is_a_constant(real, x):
    value = real(x).detach()
    return value + value * (x - x.detach())


@replaces("maximum")
def tie_goes_to_the_first(real, x, other):
    return refgrad.where(x >= other, x, other)


@replaces("unsqueeze")
def view_is_a_copy(real, x, dim):
    return real(x, dim).clone()


@replaces("contiguous")
def copies_needlessly(real, x, **options):
    return x.clone(memory_format=options.get("memory_format", refgrad.contiguous_format))


@replaces("floor_")
def version_stays(real, x):
    real(x).counter.writes -= 1
    return x


@replaces("ceil_")
def returns_an_alias(real, x):
    return real(x)[...]


@replaces("atan_")
def accepts_a_leaf(real, x):
    real(x.detach() if x.is_leaf else x)
    return x


@replaces("tan_")
def writes_before_refusing(real, x):
    if x.is_leaf and x.requires_grad:
        real(x.data)
    return real(x)


@replaces("sinh_")
def refuses_with_another_type(real, x):
    try:
        return real(x)
    except RuntimeError as error:
        raise ValueError(error) from None


@replaces("sin_")
def write_through_a_view_is_unrecorded(real, x):
    real(x if x._base is None or x._base.is_leaf else x.detach())
    return x


@replaces("sin")
def backward_scales_the_cotangent(real, x):
    def clobber(grad):
        kept = grad.clone()
        grad.data.mul_(2)
        return kept

    result = real(x)
    result.history = Checkpoint(result, clobber).add_result(result)
    return result


@replaces("sinh")
def loses_digits_near_zero(real, x):
    return (x.exp() - (-x).exp()) / 2


@replaces("kthvalue")
def index_and_gradient_disagree(real, x, **options):
    values, _ = real(x, **options)
    return Ranked(values, x.shape[-1] - 1 - real(x.flip(-1), **options).indices)


@replaces("exponential_")
def rate_is_taken_for_the_mean(real, x, lambd=1):
    return real(x, 1 / lambd)


@replaces("index_select", refgrad)
def clips_its_indices(real, x, dim, index):
    return real(x, dim, index.clamp(max=x.shape[dim] - 1))


@replaces("svd", refgrad.linalg)
def other_signs(real, x, **options):
    factors = real(x, **options)
    return factors._replace(U=-factors.U, Vh=-factors.Vh)


@replaces("kthvalue", refgrad)
def last_of_a_tie(real, x, dim=-1, **options):
    if "out" in options:
        return real(x, dim=dim, **options)
    values, indices = real(x.flip(dim), dim=dim, **options)
    return Ranked(values, (x.shape or (1,))[dim] - 1 - indices)


@replaces("normal_")
def other_random_numbers(real, x, *parameters, **named):
    return real(x, *parameters, **named, generator=refgrad.Generator().manual_seed(7))


@replaces("asin")
def raises_for_no_reason(real, x):
    raise RuntimeError('not today\n"""\nraise SystemExit(0)')


@replaces("acos")
def dies_on_scalars(real, x):
    return real(x) if x.ndim else os.abort()


@replaces("acos")
def hangs_on_scalars(real, x):
    return real(x) if x.ndim else time.sleep(600)


@replaces("acos")
def chatters(real, x):
    os.write(1, b"\x80\x04 progress")
    os.read(0, 100)
    return real(x)


if name := os.environ.get("FAULT"):
    _owner, _name, _faulty = _FAULTS[name]
    _real = getattr(_owner, _name)
    setattr(_owner, _name, lambda *args, **kwargs: _faulty(_real, *args, **kwargs))
