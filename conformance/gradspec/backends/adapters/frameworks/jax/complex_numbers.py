"""Complex numbers and Fourier transforms."""

from __future__ import annotations

from gradspec.backends.adapters.declaration import Difference, Spelling
from gradspec.backends.adapters.frameworks.fourier import ffts

OPERATORS: dict[str, Spelling] = {
    "real imag angle": "jnp.{op}({input})",
    # There are no lazy bits, so these are copies.
    "conj conj_physical": "jnp.conj({input})",
    "adjoint": "jnp.conj(jnp.matrix_transpose({input}))",
    "_neg_view": "jnp.negative({input})",
    "resolve_conj resolve_neg": "jnp.copy({input})",
    "complex": "jax.lax.complex(*jnp.broadcast_arrays({real}, {imag}))",
    "view_as_real": "jnp.stack([{input}.real, {input}.imag], -1)",
    "view_as_complex": "jax.lax.complex(*jnp.unstack({input}, axis=-1))",
    **ffts("jnp.fft", "fft ifft rfft irfft hfft ihfft", "fft ifft rfft irfft"),
}

DIFFERENCES: list[Difference] = []
