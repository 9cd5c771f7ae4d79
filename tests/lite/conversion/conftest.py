import jax
import pytest


@pytest.fixture
def as_users_have_it():
    """Flax, Equinox and most models rely on JAX's promotion of ranks and types."""
    with jax.numpy_rank_promotion("allow"), jax.numpy_dtype_promotion("standard"):
        yield
