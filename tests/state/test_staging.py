import collections
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops.state import StagingArea, StagingMap
from tests.state import sequences
from tests.state.sequences import Move, assert_same, need
from tests.support import tensorflow

CAPACITY, STEPS = 4, 200
EXAMPLE, TYPES = [np.int32(0), np.float32(0)], [np.dtype(np.int32), np.dtype(np.float32)]
CHECKS = [sequences.check_eagerly, sequences.check_in_scan]


def data():
    keys = np.random.default_rng(1).integers(-3, 3, STEPS)
    return dict(key=keys, values=[np.arange(STEPS, dtype=dtype) for dtype in TYPES])


def in_tensorflow(tf_op, dtypes=TYPES, **given):
    if tf_op != "Stage":
        given["dtypes"] = dtypes
    return getattr(tensorflow().raw_ops, tf_op)(**given)


def area_moves(name=""):
    held, theirs = collections.deque(), functools.partial(in_tensorflow, shared_name=name)

    def stage(given):
        need(len(held) < CAPACITY)
        held.append(given["values"])

    def unstage(_):
        need(held)
        return held.popleft()

    return [
        Move(
            lambda area, given: (ops.stage(area, given["values"]), None),
            stage,
            lambda given: theirs("Stage", values=given["values"]),
            weight=4,
        ),
        Move(lambda a, _: ops.unstage(a), unstage, lambda _: theirs("Unstage"), 3),
        Move(
            lambda area, _: (area, ops.stage_size(area)),
            lambda _: len(held),
            lambda _: theirs("StageSize"),
        ),
        Move(
            lambda area, _: (ops.stage_clear(area), None),
            lambda _: held.clear(),
            lambda _: theirs("StageClear"),
            weight=0.3,
        ),
    ]


def map_moves(name=""):
    """The model maps a key to the components that are there, and notes which are complete."""
    held, complete = {}, set()

    def theirs(tf_op, **given):
        return in_tensorflow(f"OrderedMap{tf_op}", shared_name=name, **given)

    def stage(indices):
        def values(given):
            return [given["values"][index] for index in indices]

        def model(given):
            key = given["key"]
            need(key not in complete and not held.get(key, {}).keys() & indices)
            need(key in held or len(held) < CAPACITY)
            held.setdefault(key, {}).update(zip(indices, values(given), strict=True))
            if len(held[key]) == 2:
                complete.add(key)

        return Move(
            lambda m, given: (ops.map_stage(m, given["key"], indices, values(given)), None),
            model,
            lambda given: theirs("Stage", key=given["key"], indices=indices, values=values(given)),
        )

    def take(key, indices):
        need(key in complete and held[key].keys() >= set(indices))
        values = [held[key].pop(index) for index in indices]
        if not held[key]:
            del held[key]
            complete.remove(key)
        return values

    def unstage(indices):
        types = [TYPES[index] for index in indices]
        return Move(
            lambda m, given: ops.map_unstage(m, given["key"], indices),
            lambda given: take(given["key"], indices),
            lambda given: theirs("Unstage", key=given["key"], indices=indices, dtypes=types),
        )

    def least(held, _):
        held, *outputs = ops.ordered_map_unstage_no_key(held)
        return held, outputs

    return [
        *(move(indices) for move in (stage, unstage) for indices in ([0], [1], [0, 1])),
        Move(
            least,
            lambda _: (key := min(complete, default=None), take(key, [0, 1])),
            lambda _: theirs("UnstageNoKey", indices=[0, 1]),
        ),
        Move(
            lambda m, _: (m, (ops.map_size(m), ops.map_incomplete_size(m))),
            lambda _: (len(complete), len(held) - len(complete)),
            lambda _: (theirs("Size"), theirs("IncompleteSize")),
        ),
        Move(
            lambda m, _: (ops.map_clear(m), None),
            lambda _: held.clear() or complete.clear(),
            lambda _: theirs("Clear"),
            weight=0.2,
        ),
    ]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize(("cls", "moves_of"), [(StagingArea, area_moves), (StagingMap, map_moves)])
def test_follows_a_deque_or_a_dict(cls, moves_of, check):
    moves = moves_of()
    check(cls(EXAMPLE, capacity=CAPACITY), moves, sequences.planned(moves, data()))


@pytest.mark.parametrize("moves_of", [area_moves, map_moves])
def test_tensorflow_follows_the_same_models(moves_of, tmp_path):
    moves = moves_of(tmp_path.name)
    sequences.check_tensorflow(moves, sequences.planned(moves, data()))


def test_a_peek_finds_an_element_or_gives_nan():
    area = StagingArea(0.0, capacity=2).stage(1.0).stage(2.0).unstage().staging_area.stage(3.0)
    peeked = jax.vmap(ops.stage_peek, (None, 0))(area, np.arange(-1, 3))
    np.testing.assert_array_equal(peeked, [np.nan, 2, 3, np.nan])
    held = StagingMap([0.0, 0.0], capacity=3).stage(1, [1.0, 2.0]).stage(2, [3.0], [1])
    peeked = jax.vmap(lambda key: ops.map_peek(held, key, [1])[0])(np.arange(3))
    np.testing.assert_array_equal(peeked, [np.nan, 2, np.nan])
    assert [bool(held.contains(key)) for key in range(3)] == [False, True, False]
    assert repr(held) == "StagingMap(size=1, incomplete_size=1, capacity=3, failed=False)"


@pytest.mark.usefixtures("x64")
def test_wide_keys_keep_all_their_bits():
    keys = np.array([2**32, 0, -(2**32), 2**63 - 1, -1])
    held = StagingMap({"label": np.int32(0)}, capacity=5, key_type=ops.Wide)

    def stage(held, pair):
        return held.stage(pair[0], {"label": pair[1]}), None

    def unstage(held, _):
        held, *outputs = held.unstage_no_key()
        return held, outputs

    held, _ = jax.lax.scan(stage, held, (ops.wide(keys), np.arange(5, dtype=np.int32)))
    assert held.peek(2**63 - 1) == {"label": 3}
    got, values = jax.lax.scan(unstage, held, length=5)[1]
    assert_same((got.to_numpy(), values), (np.sort(keys), np.argsort(keys)))


def test_string_keys_and_values():
    held = StagingMap([b"", 0], capacity=3, key_type=bytes)
    held = held.stage("b", ["é", 1]).stage(b"a\0", ["{}", 2]).stage("", ["x"], [0])
    assert held.peek("b") == ["é".encode(), 1]
    with pytest.raises(ValueError, match="key b'a' has no complete element"):
        held.unstage("a")
    held, key, values = held.unstage_no_key()
    assert (key.item(), values, held.size, held.incomplete_size) == (b"a\0", [b"{}", 2], 1, 1)
    with pytest.raises(TypeError, match="key_type must be an integer type"):
        StagingMap(0, capacity=1, key_type=float)


@pytest.mark.cpu_form
def test_a_scan_does_not_copy_the_values():
    def in_area(area, x):
        area, taken = area.unstage()
        return area.stage(x), taken

    def in_map(held, x):
        held, _, taken = held.unstage_no_key()
        return held.stage(x[0].astype(int), x), taken

    example, inputs = np.zeros(16), jnp.ones((9, 16))
    assert sequences.copies_in_scan(in_area, StagingArea(example, capacity=1009), inputs) == []
    copies = sequences.copies_in_scan(in_map, StagingMap(example, capacity=1009), inputs)
    assert "f32[1009," not in copies
