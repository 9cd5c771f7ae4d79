"""Indexing and `take` against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import jaxops as ops
from jaxops.sparse import SparseTensor
from tests.sparse.examples import HUGE, M, loose_entries, summed_densely
from tests.support import assert_canonical, assert_close

DENSE = np.float32(np.arange(60).reshape(3, 4, 5) * (np.arange(60).reshape(3, 4, 5) % 7 < 3))
DENSE[1] = 0
A = SparseTensor.from_dense(DENSE).pad_to(30)


@st.composite
def keys(draw, shape):
    """Any mixture of what NumPy takes, whose arrays broadcast."""
    key, batch = [], draw(st.sampled_from([(0,), (3,), (2, 2)]))
    for size in shape:
        choices = [st.slices(size)]
        if size:
            index = st.integers(-size, size - 1)
            choices += [index, arrays.arrays(int, batch, elements=index)]
        key += [None] * draw(st.sampled_from([0, 0, 0, 1])) + [draw(st.one_of(choices))]
    cut = draw(st.integers(0, len(key)))
    return draw(st.sampled_from([tuple(key), tuple(key[:cut]), (*key[:cut], ..., *key[cut:])]))


@settings(max_examples=400)
@given(loose_entries(), st.data())
def test_any_index_gives_what_numpy_gives(entries, data):
    key = data.draw(keys(entries[2]))
    result, want = SparseTensor(*entries).pad_to(9)[key], summed_densely(*entries)[key]
    assert_canonical(result)
    assert (result.shape, result.capacity) == (want.shape, result.nnz)
    got = np.zeros((1, *want.shape), np.float32)
    got[0, *np.asarray(result.indices).T] = result.values if result.ndim else result.values.sum()
    assert_array_equal(got[0], want)


KEYS = {
    "rows": np.s_[[2, 0, 2, 1, -1],],
    "mask": np.s_[:, np.array([True, False, True, True])],
    "matrix of bools": np.s_[DENSE[..., 0] > 0],
    "columns": np.s_[..., [4, 4, 0]],
    "backwards": np.s_[::-1, 1:, None, ::-2],
    "integer": np.s_[-1],
    "element": np.s_[0, 1, 2],
    "points": np.s_[[0, 2], :, [2, 4]],
    "outer": np.ix_([2, 0], [3, 3, 0]),
}


@pytest.mark.parametrize("name", KEYS)
def test_a_traced_tensor_gives_the_same_values_and_gradients(name):
    def both(select, x):
        result, pullback = jax.vjp(select, x)
        return result, *pullback(jnp.cos(result))

    @jax.jit
    def ours(a):
        return both(lambda v: a.with_values(v)[KEYS[name]].to_dense(), a.values)

    (got, by_values), (want, by_dense) = ours(A), both(lambda x: x[KEYS[name]], DENSE)
    assert_close(got, want)
    assert_close(A[KEYS[name]].to_dense(), want)
    assert_close(by_values[: A.nnz], by_dense[tuple(A.trim().indices.T)])
    assert_canonical(jax.jit(lambda a: a[KEYS[name]])(A))


@pytest.mark.parametrize("axis", [0, 2])
def test_take_with_traced_rows_under_vmap_and_export(axis):
    batch = np.int32([[2, 2, -3, 1], [1, 1, 1, 0]])
    taken = jax.jit(jax.vmap(lambda a, rows: a.take(rows, axis, size=40).to_dense(), (None, 0)))
    want = np.stack([DENSE.take(rows, axis) for rows in batch])
    assert_array_equal(jax.export.export(taken)(A, batch).call(A, batch), want)


def test_take_from_a_concrete_pattern_has_room_for_the_longest_rows():
    result = jax.jit(M.pad_to(9).take)(np.int32([1, 0, 1]))
    assert (result.capacity, result.nnz) == (6, 4)


@pytest.mark.optimized
@pytest.mark.parametrize(("rows", "size"), [([0, 0], 3), ([1, 2], 5), ([-3, 0], 5)])
def test_too_little_room_and_a_traced_row_out_of_range_are_loud(rows, size):
    def total(values, rows):
        result = M.with_values(values).take(rows, size=size)
        return result.sum(), result

    (value, result), gradient = jax.jit(jax.value_and_grad(total, has_aux=True))(
        M.values, np.int32(rows)
    )
    assert np.isnan(value)
    assert np.isnan(gradient).any()
    with pytest.raises(ValueError, match="has lost entries"):
        result.to_dense()


def test_nothing_depends_on_the_dense_size(run):
    a = SparseTensor([[5, 10**9 - 1], [10**9 - 1, 7]], [1.0, 2.0], HUGE)
    result = run(lambda a, rows: a[np.ix_([-1, 5], [7, 0])].take(rows), a, np.int32([0, 0]))
    assert result.to_dense().tolist() == [[2, 0], [2, 0]]
    assert run(lambda a: a[::-1, 7:], a).trim().indices.tolist() == [[0, 0], [10**9 - 6, 10**9 - 8]]


def test_strings_and_wide_ids_are_moved():
    words = M.with_values(np.array([b"a", b"b", b"c"], object))
    assert words[[1, 0], 1:].values.tolist() == [b"c", b"b"]
    ids = M.with_values(ops.wide([2**40, 2**41, 2**42]))
    taken = jax.jit(lambda a, rows: a.take(rows, 1, size=2))(ids, np.int32([2, 1]))
    assert taken.values.to_numpy().tolist() == [2**41, 2**42]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: M[2], IndexError, r"SparseTensor\[\.\.\.\]: index 2 is out of range .* size 2"),
        (lambda: M.take([-4], 1), ValueError, "take: index -4 is out of range"),
        (lambda: M[np.uint32([2**32 - 1])], IndexError, "out of range"),
        (lambda: M[0, 0, 0], IndexError, "got 3 indices"),
        (lambda: M[..., ...], IndexError, "only one ellipsis"),
        (lambda: M[np.ones(3, bool)], IndexError, "a mask of shape"),
        (lambda: M[1.0], TypeError, "an index must be of an integer or bool type"),
        (lambda: M[::0], ValueError, "step cannot be zero"),
        (lambda: M.take([0, 0], size=3), ValueError, "4 entries, more than size=3"),
        (lambda: jax.jit(lambda mask: M[mask])(np.ones(2, bool)), ValueError, "use take"),
        (lambda: jax.jit(lambda i: M[i:])(1), TypeError, "a slice must be static"),
        (
            lambda: jax.jit(lambda a: a[np.zeros(2**21, int)])(M),
            ValueError,
            "call take with size=",
        ),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_loop_goes_over_the_rows():
    assert [row.to_dense().tolist() for row in M] == M.to_dense().tolist()
