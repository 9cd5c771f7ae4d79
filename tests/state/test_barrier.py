import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops import raw_ops
from tests.state import sequences
from tests.state.sequences import Move, assert_same, need
from tests.support import tensorflow

CAPACITY, STEPS = 9, 200
DECLARED = dict(component_types=[np.dtype(np.int32)] * 2, shapes=[(), ()])


def data():
    keys = np.random.default_rng(0).integers(0, 5, (STEPS, 2), np.int32)
    return keys, np.arange(2 * STEPS, dtype=np.int32).reshape(-1, 2)


def barrier_moves():
    """The model keeps the incomplete elements in a dict, and the complete ones in a list."""
    waiting, ready, batches = {}, [], itertools.count(-(2**31))

    def insert(index):
        def model(given):
            keys, values = given
            new = [key for key in keys if key not in waiting]
            need(len(set(keys)) == len(keys) and len(waiting) + len(ready) + len(new) <= CAPACITY)
            need(not any(index in waiting[key][-1] for key in keys if key in waiting))
            batch = next(batches) if new else None
            for place, key in enumerate(keys):
                parts = waiting.setdefault(key, (batch, place, key, {}))[-1]
                parts[index] = values[place]
                if len(parts) == 2:
                    ready.append(waiting.pop(key))

        return Move(
            lambda b, given: (ops.barrier_insert_many(b, *given, index), None), model, None, 2
        )

    def take(handle, _):
        handle, *outputs = ops.barrier_take_many(handle, 2)
        return handle, outputs

    def taken(_):
        need(len(ready) >= 2)
        ready.sort()
        rows = [(batch, key, parts[0], parts[1]) for batch, _, key, parts in ready[:2]]
        del ready[:2]
        return list(zip(*rows, strict=True))

    def counts(handle, _):
        return handle, (ops.barrier_ready_size(handle), ops.barrier_incomplete_size(handle))

    return [
        insert(0),
        insert(1),
        Move(take, taken),
        Move(counts, lambda _: (len(ready), len(waiting))),
    ]


@pytest.mark.parametrize("check", [sequences.check_eagerly, sequences.check_in_scan])
def test_follows_a_dict(check):
    handle, moves = ops.barrier(**DECLARED, capacity=CAPACITY, key_type=np.int32), barrier_moves()
    check(handle, moves, sequences.planned(moves, data()))


@pytest.mark.parametrize("cancel", [False, True])
def test_follows_tensorflow(cancel):
    """It has barriers only in a graph, and its order among the keys of one batch is arbitrary."""
    tf = tensorflow()
    take = dict(component_types=DECLARED["component_types"], num_elements=2)
    calls = [
        ("InsertMany", dict(keys=["c", "é"], values=[1, 2], component_index=0)),
        ("InsertMany", dict(keys=["b", "é"], values=[3, 4], component_index=1)),
        ("InsertMany", dict(keys=["é", "b"], values=[5, 6], component_index=0)),
        ("TakeMany", take),
        ("InsertMany", dict(keys=["c"], values=[7], component_index=1)),
        ("Close", dict(cancel_pending_enqueues=cancel)),
        *[("InsertMany", dict(keys=["é"], values=[8], component_index=1))] * (not cancel),
        ("TakeMany", take | dict(num_elements=3, allow_small_batch=True)),
    ]
    sizes = [("ReadySize", {}), ("IncompleteSize", {})]
    config = tf.compat.v1.ConfigProto(operation_timeout_in_ms=20_000)
    with jax.enable_x64(True), tf.Graph().as_default(), tf.compat.v1.Session(config=config) as s:
        ours, theirs = raw_ops.Barrier(**DECLARED, capacity=5), tf.raw_ops.Barrier(**DECLARED)
        for name, given in (step for call in calls for step in (call, *sizes)):
            want = s.run(getattr(tf.raw_ops, f"Barrier{name}")(handle=theirs, **given))
            got = getattr(raw_ops, f"Barrier{name}")(handle=ours, **given)
            if name == "TakeMany":
                ours, *got = got
            elif want is None:
                ours, got = got, None
            assert_same(got, want)


def test_a_last_smaller_batch_of_wide_keys_under_jit():
    @jax.jit
    def drained(handle, keys):
        handle = ops.barrier_insert_many(handle, keys, jnp.arange(1.0, 4.0), 0)
        return ops.barrier_take_many(
            ops.barrier_close(handle), 5, allow_small_batch=True, padded=True
        )

    handle = ops.barrier([np.float32], [()], capacity=4, key_type=ops.Wide)
    handle, _, keys, values = drained(handle, ops.wide([2**40, 0, 2**40]))
    assert_same((keys.to_numpy(), values), [2**40, 0, 2**40, 0, 0, 1, 2, 3, 0, 0, 3])
    assert repr(handle) == "Barrier(ready_size=0, incomplete_size=0, capacity=4, failed=False)"
    assert jax.jit(ops.barrier_close)(handle).failed
    assert not ops.barrier_close(handle, cancel_pending_enqueues=True).failed


@pytest.mark.cpu_form
def test_a_scan_does_not_copy_the_values():
    def step(handle, given):
        handle, *taken = ops.barrier_take_many(handle, 2)
        return ops.barrier_insert_many(handle, *given, 0), taken

    handle = ops.barrier([np.float32] * 2, [(16,), ()], capacity=1009, key_type=np.int32)
    copies = sequences.copies_in_scan(step, handle, (jnp.ones((9, 2), int), jnp.ones((9, 2, 16))))
    assert "f32[1009," not in copies
