import collections
import heapq
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops import io, raw_ops
from jaxops.state import Queue
from tests.state import sequences
from tests.state.sequences import Move, assert_same, need
from tests.support import assert_close, tensorflow

CAPACITY, STEPS = 7, 150
KEY = jax.random.key(0)


def batches(distinct=False):
    """For each step three elements: a priority, and a label that no other has."""
    rng = np.random.default_rng(0)
    priorities = rng.permutation(3 * STEPS) - 99 if distinct else rng.integers(-2, 3, 3 * STEPS)
    return [priorities.reshape(-1, 3), np.arange(3 * STEPS, dtype=np.float32).reshape(-1, 3)]


def queue_moves(order, theirs=None):
    held = collections.deque() if order == "fifo" else []

    def add(batch, count):
        need(len(held) + count <= CAPACITY)
        for element in itertools.islice(zip(*batch, strict=True), count):
            held.append(element) if order == "fifo" else heapq.heappush(held, element)

    def take(count):
        need(len(held) >= count)
        taken = [held.popleft() if order == "fifo" else heapq.heappop(held) for _ in range(count)]
        return list(zip(*taken, strict=True))

    return [
        Move(
            lambda q, batch: (io.queue_enqueue(q, [part[0] for part in batch]), None),
            lambda batch: add(batch, 1),
            lambda batch: theirs.enqueue([part[0] for part in batch]),
        ),
        Move(
            lambda q, batch: (io.queue_enqueue_many(q, batch), None),
            lambda batch: add(batch, 3),
            lambda batch: theirs.enqueue_many(batch),
        ),
        Move(lambda q, _: io.queue_dequeue(q), lambda _: take(1), lambda _: theirs.dequeue(), 2),
        Move(
            lambda q, _: io.queue_dequeue_many(q, 2),
            lambda _: take(2),
            lambda _: theirs.dequeue_many(2),
        ),
        Move(lambda q, _: (q, io.queue_size(q)), lambda _: len(held), lambda _: theirs.size()),
    ]


@pytest.mark.parametrize("check", [sequences.check_eagerly, sequences.check_in_scan])
@pytest.mark.parametrize("order", ["fifo", "priority"])
def test_follows_a_deque_or_a_heap(order, check):
    moves = queue_moves(order)
    check(
        Queue([0, 0.0], capacity=CAPACITY, order=order), moves, sequences.planned(moves, batches())
    )


@pytest.mark.parametrize("order", ["fifo", "priority"])
def test_follows_tensorflow(order):
    tf = tensorflow()
    if order == "fifo":
        ours = raw_ops.FIFOQueueV2(component_types=[int, "f"], shapes=[(), ()], capacity=CAPACITY)
        theirs = tf.queue.FIFOQueue(CAPACITY, [tf.int64, tf.float32], [(), ()])
    else:
        ours = raw_ops.PriorityQueueV2(component_types=["f"], shapes=[()], capacity=CAPACITY)
        theirs = tf.queue.PriorityQueue(CAPACITY, [tf.float32], [()], shared_name="sequence")
    moves = queue_moves(order, theirs)
    steps = sequences.planned(moves, batches(distinct=True))
    sequences.check_tensorflow(moves, steps)
    sequences.check_eagerly(ours, moves, steps)


@pytest.mark.parametrize("check", [sequences.check_eagerly, sequences.check_in_scan])
def test_a_replay_buffer_follows_a_bounded_deque(check):
    held = collections.deque(maxlen=CAPACITY)

    def oldest(_):
        need(len(held) >= 4)
        return [held.popleft() for _ in range(4)]

    moves = [
        Move(lambda q, x: (q.enqueue({"x": x[0]}, evict=True), None), lambda x: held.append(x[0])),
        Move(lambda q, x: (q.enqueue_many({"x": x}, evict=True), None), held.extend),
        Move(lambda q, _: q.dequeue_many(4), oldest),
        Move(lambda q, _: (q.clear(), None), lambda _: held.clear(), weight=0.2),
    ]
    check(Queue({"x": 0.0}, capacity=CAPACITY), moves, sequences.planned(moves, batches()[1]))


@pytest.mark.parametrize("order", ["fifo", "priority"])
def test_samples_are_uniform_over_what_is_held(order):
    queue = Queue([0], capacity=6, order=order)
    queue, (gone,) = queue.enqueue_many([np.arange(1, 7)]).dequeue_many(3)
    counts = np.bincount(queue.enqueue([7]).sample(KEY, 4000)[0], minlength=8)
    assert not counts[[0, *gone]].any()
    np.testing.assert_allclose(np.delete(counts, [0, *gone]), 1000, atol=110)


def test_every_shuffled_order_is_as_likely():
    def drained(key):
        queue = io.random_shuffle_queue(key, [int], [()], capacity=5).enqueue_many([np.arange(4)])
        queue, (first,) = queue.dequeue()
        return jnp.append(first, queue.dequeue_many(3).components[0])

    orders = np.asarray(jax.jit(jax.vmap(drained))(jax.random.split(KEY, 9600)))
    counts = collections.Counter(map(tuple, orders.tolist()))
    assert set(counts) == set(itertools.permutations(range(4)))
    np.testing.assert_allclose(list(counts.values()), 400, atol=80)


def test_a_shuffling_queue_loses_nothing_and_keeps_its_minimum():
    def step(queue, pair):
        return tuple(queue.enqueue_many([pair]).dequeue_many(2))

    start = io.random_shuffle_queue(KEY, [int], [()], capacity=7, min_after_dequeue=4)
    start, pairs = start.enqueue_many([np.arange(4)]), np.arange(4, 60).reshape(-1, 2)
    end, (taken,) = jax.lax.scan(step, start, pairs)
    queue = start
    for pair, want in zip(pairs, taken, strict=True):
        queue, (got,) = step(queue, pair)
        assert_same(got, want)
    with pytest.raises(ValueError, match="holds 4 elements, and keeps 4 until it is closed"):
        end.dequeue()
    refused = jax.jit(Queue.dequeue)(end).handle
    assert refused.failed
    assert_same(refused.order, end.order)
    everything = np.append(taken, end.close().dequeue_up_to(9).components[0]).tolist()
    assert everything != sorted(everything) == list(range(60))


def test_a_closed_queue_gives_a_last_smaller_batch():
    queue = io.queue_close(Queue(0.0, capacity=4).enqueue_many([1.0, 2.0, 3.0]))
    assert io.queue_is_closed(queue)

    def step(queue, _):
        queue, batch = io.queue_dequeue_up_to(queue, 2, padded=True)
        return queue, (batch, queue.failed)

    (values, counts), failed = jax.lax.scan(step, queue, length=3)[1]
    np.testing.assert_array_equal(values, [[1, 2], [3, 0], [np.nan] * 2])
    assert (counts.tolist(), failed.tolist()) == ([2, 1, 0], [False, False, True])
    assert_same(io.queue_dequeue_up_to(queue, 9).components, [1, 2, 3])
    with pytest.raises(ValueError, match="call queue_dequeue_up_to with padded="):
        jax.jit(lambda queue: io.queue_dequeue_up_to(queue, 2))(queue)


def test_a_failure_sticks_and_shows():
    queue, value = jax.jit(Queue.dequeue)(Queue(0.0, capacity=2))
    assert np.isnan(value)
    later = jax.jit(lambda queue: queue.enqueue(1.0).clear())(queue)
    assert repr(later) == "Queue(order=fifo, size=0, capacity=2, failed=True)"
    assert np.isnan(jax.jit(Queue.peek)(queue))
    assert np.isnan(jax.jit(lambda queue: queue.sample(KEY, 2))(queue)).all()
    assert "capacity=2" in repr(jax.tree.map(np.shape, queue))


def test_padding_follows_tensorflow():
    tf, rng, shapes = tensorflow(), np.random.default_rng(0), [(None, 2), (None,), ()]
    theirs = tf.queue.PaddingFIFOQueue(9, [tf.float32, tf.string, tf.int32], shapes)
    ours = io.padding_fifo_queue([np.float32, bytes, np.int32], shapes, capacity=9)
    for rows, words in [(1, 2), (3, 1), (0, 0), (1, 2), (2, 3), (1, 1)]:
        element = [rng.random((rows, 2), "f"), np.array([b"a\0"] * words, object), np.int32(rows)]
        theirs.enqueue([element[0], tf.constant(element[1], tf.string), element[2]])
        ours = ours.enqueue(element)
    theirs.close()
    ours = ours.close()
    for method, *n in [
        ("dequeue",),
        ("dequeue_many", 0),
        ("dequeue_many", 3),
        ("dequeue_up_to", 5),
    ]:
        ours, got = getattr(ours, method)(*n)
        assert_close(got, [part.numpy() for part in getattr(theirs, method)(*n)])


@pytest.mark.parametrize(
    "queue",
    [
        lambda: io.padding_fifo_queue([np.float32], [(None,)], capacity=2, max_shapes=[(3,)]),
        lambda: Queue([np.zeros(3, np.float32)], capacity=2, padding=True),
    ],
)
def test_a_padding_queue_with_fixed_room_is_a_scan_carry(queue):
    def step(queue, x):
        queue, (longer,) = queue.enqueue([jnp.full(3, x)]).dequeue()
        queue, (shorter,) = queue.enqueue([x[None]]).dequeue()
        return queue.enqueue([x[None]]).dequeue().handle, (longer, shorter)

    longer, shorter = jax.lax.scan(step, queue(), np.float32([1, 2]))[1]
    assert_same((longer, shorter), [1, 1, 1, 2, 2, 2, 1, 0, 0, 2, 0, 0])
    with pytest.raises(ValueError, match=r"the shape \(4,\), and there is room for \(3,\)"):
        queue().enqueue([np.zeros(4)])


@pytest.mark.parametrize(
    "ascending",
    [
        np.array([-(2**63), -(2**32), -1, 2**31, 2**32, 2**63 - 1]),
        np.array([0, 1, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1], np.uint32),
        np.array([-np.inf, -1.5, 0.0, -0.0, np.inf, -np.nan], np.float32),
    ],
    ids=["wide", "unsigned", "float"],
)
def test_priorities_of_every_type(ascending):
    is_wide, labels = ascending.dtype == np.int64, np.int32([5, 2, 0, 4, 3, 1])
    kind, given = (ops.Wide, ops.wide) if is_wide else (ascending.dtype, np.asarray)
    queue = io.priority_queue([()], [np.int32], capacity=6, priority_type=kind)
    drained = jax.jit(lambda q, batch: q.enqueue_many(batch).dequeue_many(6).components)
    priorities, got = drained(queue, [given(ascending[labels]), labels])
    np.testing.assert_array_equal(priorities, ascending)
    assert got.tolist() == list(range(6))


def test_a_64_bit_priority_is_never_cut():
    queue = io.priority_queue([], capacity=2)
    with pytest.raises(ValueError, match="holds 1099511627776, which does not fit int32"):
        queue.enqueue([2**40])
    with pytest.raises(TypeError, match=r"declare it as ops\.Wide"):
        queue.enqueue([ops.wide(2**40)])


def test_strings_stay_on_the_host():
    empty = Queue((0, "", np.uint32(0)), capacity=3, order="priority")
    queue = empty.enqueue_many(([2, 1], ["é", b"a\0"], [8, 9])).enqueue((0, b"\xff", 7))
    assert_same(queue.dequeue_many(3).components[1][:].tolist(), [b"\xff", b"a\0", "é".encode()])
    assert queue.dequeue().components[2] == 7
    assert not any(empty.buffers[1])
    with pytest.raises(TypeError, match="strings live on the host"):
        jax.jit(lambda priority: empty.enqueue((priority, "a", 0)).size)(1)


def test_gradients_pass_through_a_delay_line():
    def delayed(xs):
        start = Queue(0.0, capacity=2).enqueue(0.0)
        return jax.lax.scan(lambda queue, x: tuple(queue.enqueue(x).dequeue()), start, xs)[1]

    np.testing.assert_array_equal(jax.jacrev(delayed)(jnp.ones(4)), np.eye(4, k=-1))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Queue({}, capacity=2), "one or more components"),
        (lambda: Queue(0, capacity=2, key=KEY), "a key is for the order random"),
        (lambda: Queue(0, capacity=2, order="random"), "key must be a JAX key"),
        (lambda: Queue([np.ones(2)], capacity=2, order="priority"), "is a real priority"),
        (lambda: Queue([0], capacity=2, order="priority").enqueue([1], evict=True), "order fifo"),
        (lambda: Queue(0, capacity=2).enqueue_many([1, 2, 3], evict=True), "no room for 3 more"),
        (lambda: Queue({"a": 0}, capacity=2).enqueue({"b": 0}), "must have the structure"),
        (lambda: Queue(0, capacity=2).sample(KEY, 1), "it is empty"),
        (lambda: jax.vmap(lambda _: Queue(0, capacity=2))(np.ones(2)).dequeue(), "use jax.vmap"),
    ],
)
def test_refuses(call, message):
    with pytest.raises((TypeError, ValueError), match=f"^Queue.*{message}"):
        call()


@pytest.mark.cpu_form
@pytest.mark.parametrize("order", ["fifo", "priority", "random"])
def test_a_scan_does_not_copy_the_buffer(order):
    def step(queue, batch):
        queue, first = queue.dequeue()
        queue, more = queue.enqueue_many(batch).dequeue_many(4)
        queue = queue.enqueue([part[0] for part in batch], evict=order == "fifo")
        return queue, (first, more, queue.sample(KEY, 8))

    key = KEY if order == "random" else None
    queue = Queue([0, np.zeros(16)], capacity=10007, order=order, key=key)
    inputs = [jnp.ones((9, 4), int), jnp.ones((9, 4, 16))]
    assert sequences.copies_in_scan(step, queue, inputs) == []


@pytest.mark.cpu_form
def test_a_copy_would_be_seen():
    def step(queue, x):
        return queue.enqueue(x), queue.enqueue(-x).buffers.sum()

    assert sequences.copies_in_scan(step, Queue(0.0, capacity=10007), jnp.ones(9))
