import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from jaxops.state import TensorList
from tests.support import assert_close, from_tensorflow, tensorflow
from tests.table.entry import Data

CAPACITY, STEPS = 4, 120
ZERO = np.zeros(2, np.float32)
NOTHING = np.full(2, np.nan, np.float32)

ACTIONS = {
    "push": lambda items, _, rows: (items.push(rows[0]), ZERO),
    "pop": lambda items, _, __: tuple(items.pop()),
    "get": lambda items, at, _: (items, items.get(at[0])),
    "set": lambda items, at, rows: (items.set(at[0], rows[0]), ZERO),
    "reach": lambda items, at, rows: (items.set(at[0], rows[0], resize=True), ZERO),
    "scatter": lambda items, at, rows: (items.scatter(at, rows), ZERO),
    "resize": lambda items, at, _: (items.resize(at[0]), ZERO),
}


def modelled(held, action, at, rows):
    """What an action makes of a Python list, and what it reads; `None` if it must be refused."""
    limit = {"get": len(held), "set": len(held), "resize": CAPACITY + 1}.get(action, CAPACITY)
    at = {"push": [len(held)], "pop": [len(held) - 1], "scatter": at}.get(action, at[:1])
    if not all(0 <= index < limit for index in at):
        return None
    if action in ("pop", "get"):
        return held[:-1] if action == "pop" else held, held[at[0]]
    size = at[0] if action == "resize" else max(len(held), max(at) + 1)
    new = (held + [ZERO] * CAPACITY)[:size]
    for index, row in zip(at, rows if action != "resize" else (), strict=False):
        new[index] = row
    return new, ZERO


def script(seed):
    data = Data(seed)
    kinds = data.rng.choice(len(ACTIONS), STEPS, p=np.array([4, 6, 2, 2, 1, 1, 1]) / 17)
    return kinds, data.integers(-1, CAPACITY + 2, STEPS, 2), data.normal(STEPS, 2, 2)


def test_follows_a_python_list():
    items, held = TensorList([2], np.float32, capacity=CAPACITY), []
    for kind, at, rows in zip(*script(0), strict=True):
        action = list(ACTIONS)[kind]
        if (expected := modelled(held, action, at, rows)) is None:
            with pytest.raises(ValueError, match=r"is full|is empty|out of range|size must be"):
                ACTIONS[action](items, at, rows)
            continue
        (items, got), (held, want) = ACTIONS[action](items, at, rows), expected
        assert_close([got, items.stack()], [want, np.float32(held).reshape(-1, 2)], exact=True)
    assert not items.failed


def test_follows_a_python_list_in_a_scan():
    def step(items, operands):
        branches = [*ACTIONS.values()]
        after, got = jax.lax.switch(operands[0], branches, items, *operands[1:])
        # Each step starts without the flag, so that every failure shows.
        return after.clear_failed(), (got, *after.stack(size=CAPACITY), after.failed)

    run = jax.jit(functools.partial(jax.lax.scan, step))
    for seed in range(3):
        _, seen = run(TensorList([2], np.float32, capacity=CAPACITY), script(seed))
        held = []
        for kind, at, rows, *results in zip(*script(seed), *map(np.asarray, seen), strict=True):
            action, (got, stacked, count, failed) = list(ACTIONS)[kind], results
            expected = modelled(held, action, at, rows)
            held, want = expected or (held, NOTHING if action in ("pop", "get") else ZERO)
            assert (count, failed) == (len(held), expected is None and action != "get")
            np.testing.assert_array_equal(got, want)
            np.testing.assert_array_equal(stacked, (held + [ZERO] * CAPACITY)[:CAPACITY])


def test_failure_sticks_and_shows():
    items = jax.jit(lambda items: items.pop()[0].push([1, 2]))(TensorList([2], int, capacity=3))
    assert repr(items) == "TensorList(int32[2], size=1, capacity=3, failed=True)"
    assert repr(TensorList([None, 2], bytes, capacity=1)).startswith("TensorList(object[?, 2], ")
    assert "ShapeDtypeStruct" in repr(jax.eval_shape(lambda: items))
    assert jax.jit(TensorList([2], int, capacity=1).extend)(items).failed


@pytest.mark.parametrize("dtype", [np.float32, object])
def test_elements_of_many_lengths_follow_tensorflow(dtype):
    """Whatever TensorFlow can do, with elements that are not set among the others."""
    tf, data = tensorflow(), Data(1)
    typed = dict(element_dtype=dtype)
    shaped = dict(element_shape=[-1, 2], **typed)

    def rows(*shape):
        return data.values(2 * np.prod(shape), dtype).reshape(*shape, 2)

    def calls():
        index, length = data.rng.integers(3), data.rng.integers(3)
        indices = np.int32([index, data.rng.integers(4)])
        return [
            ("PushBack", dict(tensor=rows(length))),
            ("PopBack", shaped),
            ("SetItem", dict(index=index, item=rows(length))),
            ("GetItem", dict(index=index, **shaped)),
            ("Gather", dict(indices=indices, **shaped)),
            ("Resize", dict(size=index + length)),
            ("Stack", shaped),
            ("Concat", typed),
            ("ConcatV2", dict(leading_dims=np.full(8, length), **shaped)),
            ("Length", {}),
            ("ElementShape", dict(shape_type=np.int32)),
        ]

    start = dict(tensor=rows(3), element_shape=[-1, 2], lengths=[2, 0, 1])
    ours = ops.raw_ops.TensorListSplit(**start, capacity=8)
    theirs, compared = tf.raw_ops.TensorListSplit(**start), set()
    for _ in range(60):
        name, given = calls()[data.rng.integers(11)]
        try:
            wanted = getattr(tf.raw_ops, f"TensorList{name}")(input_handle=theirs, **given)
        except tf.errors.InvalidArgumentError:
            continue
        results = getattr(ops.raw_ops, f"TensorList{name}")(input_handle=ours, **given)
        wanted, results = (
            tf.nest.flatten(wanted),
            list(results if isinstance(results, tuple) else [results]),
        )
        if wanted[0].dtype == tf.variant:
            theirs, ours = wanted.pop(0), results.pop(0)
        wanted = [x.astype(np.int32) if x.dtype == int else x for x in map(from_tensorflow, wanted)]
        assert_close(results, wanted, exact=True)
        compared.add(name)
    assert len(compared) == 11


def through_every_op(raw, x, y):
    typed = dict(element_dtype=np.float32)
    shaped = dict(element_shape=[2], **typed)
    a = raw.TensorListFromTensor(tensor=x, element_shape=[2])
    a, last = raw.TensorListPopBack(input_handle=a, **shaped)
    a = raw.TensorListPushBack(input_handle=a, tensor=last * y[0])
    a = raw.TensorListSetItem(input_handle=a, index=0, item=y[1])
    a = raw.TensorListScatterIntoExistingList(input_handle=a, tensor=x[:1] * 3, indices=[1])
    b = raw.TensorListScatterV2(tensor=y, indices=[3, 0], element_shape=[2], num_elements=5)
    b = raw.TensorListResize(input_handle=b, size=2)
    c = raw.TensorListSplit(tensor=x, element_shape=[-1, 2], lengths=[1, 2])
    c = raw.TensorListSetItem(input_handle=c, index=0, item=x[2:] * x[:1])
    return [
        raw.TensorListStack(input_handle=a, **shaped),
        raw.TensorListStack(input_handle=b, **shaped),
        raw.TensorListGather(input_handle=a, indices=[2, 0], **shaped),
        raw.TensorListGetItem(input_handle=c, index=1, element_shape=[-1, 2], **typed),
        raw.TensorListConcatV2(input_handle=c, element_shape=[-1, 2], leading_dims=[], **typed)[0],
    ]


def test_gradients_match_tensorflow():
    tf, data = tensorflow(), Data(0)
    inputs = data.normal(3, 2), data.normal(2, 2)
    sources = list(map(tf.constant, inputs))
    with tf.GradientTape() as tape:
        tape.watch(sources)
        outputs = through_every_op(tf.raw_ops, *sources)
    weights = [data.normal(*output.shape) for output in outputs]
    gradients = tape.gradient(outputs, sources, list(map(tf.constant, weights)))

    def both_passes(*inputs):
        results, backward = jax.vjp(functools.partial(through_every_op, ops.raw_ops), *inputs)
        return [*results, *backward(weights)]

    assert_close(jax.jit(both_passes)(*inputs), list(map(from_tensorflow, outputs + gradients)))


def test_derivatives_through_a_scan_that_reuses_slots():
    def with_list(xs):
        def step(items, x):
            items, last = items.pop()
            return items.push(jnp.sin(last)).push(last * x), None

        start = TensorList([], np.float32, capacity=9).push(xs[0])
        return (ops.tensor_list_stack(jax.lax.scan(step, start, xs)[0], num_elements=4) ** 2).sum()

    def plain(xs):
        products = xs[0] * jnp.cumprod(jnp.append(1.0, xs))
        return (jnp.sin(products[:-1]) ** 2).sum() + products[-1] ** 2

    xs = Data(0).normal(3)
    got, want = (
        jax.jit(lambda x, f=f: (jax.grad(f)(x), jax.hessian(f)(x)))(xs) for f in (with_list, plain)
    )
    assert_close(got, want, error_growth=4)


def pops_and_pushes(items, x):
    items, first = items.pop()
    items, second = items.pop()
    return items.push(x).push(first + x), second


def fills_an_array(array, x):
    before = ops.tensor_array_read(array, array.size - 1)
    return ops.tensor_array_write(array, array.size, before + x), before


def copies_in_loops(function, *args):
    """The copies of a buffer of 1009 slots in the compiled program, but for its entry point."""
    text = jax.jit(function).lower(*args).compile().as_text()
    assert re.search(r"\[1009,3\].* while\(", text)
    return re.findall(r"\[1009(?:,3)?\]\S* copy\(", text[: text.index("\nENTRY")])


@pytest.mark.cpu_form
@pytest.mark.parametrize(
    "step",
    [
        lambda items, x: (items.push(x), None),
        lambda items, _: tuple(items.pop()),
        pops_and_pushes,
        fills_an_array,
    ],
    ids=["push", "pop", "both", "array"],
)
def test_a_scan_does_not_copy_the_buffer(step):
    items = TensorList([3], np.float32, capacity=1009)
    if step is fills_an_array:
        items = ops.tensor_array(1, np.float32, element_shape=[3], dynamic_size=True, capacity=1009)
    assert not copies_in_loops(functools.partial(jax.lax.scan, step), items, jnp.ones((5, 3)))


@pytest.mark.cpu_form
def test_the_search_for_copies_finds_one():
    def swaps(buffers, _):
        return (buffers[1].at[0].add(1), buffers[0]), None

    buffers = jnp.ones((1009, 3)), jnp.ones((1009, 3))
    assert copies_in_loops(lambda buffers: jax.lax.scan(swaps, buffers, length=5), buffers)


@pytest.mark.cpu_form
def test_the_backward_pass_of_pushes_does_not_copy_the_buffer():
    def loss(xs):
        start = TensorList([3], np.float32, capacity=1009)
        items, _ = jax.lax.scan(lambda items, x: (items.push(x), None), start, xs)
        return (items.stack(size=1009).value ** 2).sum()

    assert not copies_in_loops(jax.grad(loss), jnp.ones((5, 3)))


def test_elements_keep_every_bit(run):
    odd = np.float32([-0.0, 1e-45, np.nan, np.inf])
    got = run(lambda x: TensorList([4], np.float32, capacity=2).push(x).pop().tensor, odd)
    assert np.asarray(got).tobytes() == odd.tobytes()


def test_traced_elements_of_many_lengths_can_be_joined_but_not_read():
    parts = ops.tensor_list_split(np.arange(5.0), None, [2, 0, 3], capacity=4)
    (rows, lengths), count = jax.jit(lambda parts: parts.push([9.0]).concat(size=7))(parts)
    assert (rows.tolist(), lengths.tolist(), count) == ([0, 1, 2, 3, 4, 9, 0], [2, 0, 3, 1], 6)
    with pytest.raises(ValueError, match="the elements differ in length"):
        jax.jit(lambda parts: parts.get(0))(parts)
    with pytest.raises(ValueError, match="element 3 was never set, and its length is unknown"):
        parts.resize(4).concat()
    assert np.isnan(jax.jit(lambda parts: parts.resize(4).concat(size=5))(parts).value.tensor).all()
    with pytest.raises(ValueError, match=r"each element must have shape \[\?\], got \[1, 1\]"):
        parts.push([[1.0]])


def test_a_wrong_num_elements_gives_nan_under_a_trace():
    stack = jax.jit(functools.partial(ops.tensor_list_stack, num_elements=2))
    assert np.isnan(stack(ops.tensor_list_from_tensor([1.0, 2.0, 3.0]))).all()


def test_lists_join():
    a = ops.tensor_list_from_tensor([[1, 2]], capacity=3)
    b = ops.tensor_list_from_tensor([[3], [4]], capacity=3)
    blank = TensorList(None, np.int32, capacity=1)
    first, second = jax.jit(ops.tensor_list_concat_lists)([a, blank], [b, a])
    first, second = ops.tensor_list_push_back_batch([first, second], [[5, 6], [7, 8]])
    assert (first.capacity, first.concat().tensor.tolist()) == (6, [1, 2, 3, 4, 5, 6])
    assert second.extend(blank).stack().tolist() == [[1, 2], [7, 8]]


def test_capacity_changes_on_request():
    items = ops.tensor_list_scatter([7, 8], [2, 0])
    assert items.with_capacity(5).push(9).with_capacity(4).stack().tolist() == [8, 0, 7, 9]
    with pytest.raises(ValueError, match="a capacity of 2 cannot hold 3 elements"):
        items.with_capacity(2)
    with pytest.raises(ValueError, match="might lose elements"):
        jax.jit(lambda items: items.with_capacity(2))(items)
    with pytest.raises(ValueError, match="call tensor_list_scatter with capacity="):
        jax.jit(ops.tensor_list_scatter)(np.ones(1), np.array([3]))


def test_strings_live_on_the_host():
    words = ops.tensor_list_push_back(ops.empty_tensor_list([], 3, bytes), "é")
    [words] = ops.tensor_list_push_back_batch([words], [b"a\0"])
    words = words.extend(ops.tensor_list_scatter(["z"], [1])).with_capacity(4)
    assert words.stack().tolist() == ["é".encode(), b"a\0", b"", b"z"]
    assert words.pop().tensor.item() == b"z"
    with pytest.raises(TypeError, match="strings live on the host"):
        jax.jit(words.get)(0)
    with pytest.raises(TypeError, match="tensor must hold strings, got int"):
        words.push(3)
