import jax
import numpy as np

from jaxops._src.math.double import Double


def test_every_step_rounds_as_float64_does():
    rng = np.random.default_rng(0)
    singles = np.float32(rng.normal(size=(3, 20_000)) * 10.0 ** rng.integers(-4, 4, (3, 20_000)))
    singles[0, :10] = 0

    @jax.jit
    def emulated(singles):
        a, b, c = map(Double.of_float32, singles)
        # Cancellation brings the last bits of the quotient and of the product to the front.
        residue = a / b * Double.constant(-1.0) * b + a
        return (
            residue.to_float32(),
            (a * b + c).to_float32(),
            (a / b).nearest(),
            (a / b).truncated(),
        )

    residue, total, nearest, truncated = emulated(singles)
    a, b, c = singles.astype(np.float64)
    assert np.any(residue)
    np.testing.assert_array_equal(residue, np.float32(a / b * -1 * b + a))
    np.testing.assert_array_equal(total, np.float32(a * b + c))
    np.testing.assert_array_equal(nearest.to_numpy(), np.trunc(a / b + np.copysign(0.5, a / b)))
    np.testing.assert_array_equal(truncated.to_numpy(), np.trunc(a / b))
