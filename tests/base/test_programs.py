import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops._src.base import programs
from tests.lengths import compilations, exact_lengths


def test_the_first_lengths_stay_and_all_later_ones_come_to_a_few():
    with exact_lengths(2):
        assert [programs.rounded(n) for n in (5, 9, 7, 5, 9)] == [5, 9, 512, 5, 9]
        lengths = range(10, 2**20, 97)
        rounded = [programs.rounded(n) for n in lengths]
    assert len(set(rounded)) < 32
    assert all(n <= room <= max(2 * n, 512) for n, room in zip(lengths, rounded, strict=True))


def test_nothing_is_rounded_under_a_trace_or_across_devices():
    mesh = jax.make_mesh((2,), ("rows",), devices=jax.devices("cpu"))
    spread = jax.device_put(np.ones(6), jax.NamedSharding(mesh, jax.P("rows")))
    with exact_lengths(0):
        assert jax.eval_shape(lambda: jnp.ones(programs.rounded(6))).shape == (6,)
        assert programs.rounded(6, spread) == 6


def test_a_result_stays_on_the_device_of_its_operand():
    x = jax.device_put(np.ones(6), jax.devices("cpu")[1])
    with exact_lengths(0):
        y = programs.by_rows(jnp.negative, x)
    assert (y.tolist(), y.devices()) == ([-1] * 6, x.devices())


@pytest.mark.skipif(not programs.mappings(), reason="only Linux limits memory mappings")
def test_programs_are_dropped_when_mappings_run_short(monkeypatch):
    kernel = programs.releasable(lambda x, *, power: x**power, static_argnames="power")
    monkeypatch.setattr(programs, "_kernels", [kernel])
    monkeypatch.setattr(programs, "_TRACES_BETWEEN_COUNTS", 2)
    kernel(np.ones(1), power=2)
    start = programs.mappings()
    monkeypatch.setattr(programs, "_MOST_MAPPINGS", start + 20)
    for length in range(2, 60):
        assert kernel(np.full(length, 3), power=2).tolist() == [9] * length
    assert programs.mappings() < start + 80  # Each program holds three or more.
    monkeypatch.setattr(programs, "mappings", pytest.fail)
    with compilations() as seen:
        for _ in range(4):
            kernel(np.full(59, 3), power=2)
    assert seen == []
