import numpy as np

import jaxops as ops
from tests.table.entry import Entry, Refusal

_TYPES, _SHAPES = (np.int32, np.float32), ((), (2,))
_EXAMPLE = [np.int32(0), np.zeros(2, np.float32)]


def _element(d, *count):
    return [d.integers(0, 9, *count, dtype=np.int32), d.normal(*count, 2)]


def _queue(d, order="fifo", size=3):
    queue = ops.state.Queue(_EXAMPLE, capacity=5, order=order)
    return queue.enqueue_many(_element(d, size))


def _area(d, size=2):
    area = ops.state.StagingArea(_EXAMPLE, capacity=3)
    for _ in range(size):
        area = area.stage(_element(d))
    return area


def _map(d, keys=(5, -2)):
    held = ops.state.StagingMap(_EXAMPLE, capacity=4).stage(7, _element(d)[:1], [0])
    for key in keys:
        held = held.stage(key, _element(d))
    return held


def _barrier(d):
    handle = ops.barrier(_TYPES, _SHAPES, capacity=5, key_type=np.int32)
    handle = ops.barrier_insert_many(handle, [4, 1, 3], _element(d, 3)[0], 0)
    return ops.barrier_insert_many(handle, [3, 4], d.normal(2, 2), 1)


def _keys(*keys):
    return lambda d: dict(keys=np.array(keys, np.int32), values=d.normal(len(keys), 2))


def _constructor(name, *refused, **extra):
    return Entry(
        name,
        lambda _: dict(component_types=_TYPES, shapes=_SHAPES, capacity=4) | extra,
        empty=dict(shapes=((), (0,))),
        refused=[
            Refusal(dict(capacity=-1), "capacity must be from 1 to"),
            Refusal(dict(shapes=[]), "shapes must list a shape for each of 2 types"),
            Refusal(dict(component_types=np.int32), "must list one or more types"),
            *refused,
        ],
        role="constructor",
    )


def _state(name, sample, *refused, empty=None, **options):
    has_floats = not name.removesuffix("V2").endswith(("Size", "IsClosed", "Clear"))
    return Entry(name, sample, empty or {}, refused, differentiable=has_floats, **options)


def _dequeue(**more):
    return lambda d: dict(handle=_queue(d), component_types=_TYPES, **more)


def _on_area(**more):
    return lambda d: dict(staging_area=_area(d), dtypes=_TYPES, **more)


def _on_map(**more):
    return lambda d: dict(staging_map=_map(d), dtypes=_TYPES, **more)


_FREE_SIZE = Refusal(dict(shapes=((), (-1,))), "must be at least 0")
_NO_QUEUE = Refusal(dict(handle=None), "handle must be a Queue")
_NO_BARRIER = Refusal(lambda d: dict(handle=_queue(d)), "handle must be a Barrier")
_OTHER_TYPES = Refusal(dict(component_types=[np.int32]), r"must be \['int32', 'float32'\]")
_ATTRIBUTES = [
    Refusal(dict(dtypes=[np.int32] * 2), "dtypes must be"),
    Refusal(dict(capacity=9), "has a capacity of ., not 9"),
    Refusal(dict(memory_limit=8), "bytes, more than memory_limit=8"),
]
_BAD_KEYS = [
    Refusal(dict(key=np.int64(7)), "has no complete element", by_value=True),
    Refusal(dict(key=np.int64(2**40)), "does not fit int32"),
    Refusal(dict(key="a"), "key must be of a numeric type"),
    Refusal(dict(indices=(1, 0)), "indices must ascend"),
]

_MAP_ENTRIES = [
    _state(
        "MapStage",
        lambda d: _on_map(key=np.int64(7), indices=(1,), values=_element(d)[1:])(d),
        Refusal(dict(key=np.int64(5)), "already has a value", by_value=True),
        Refusal(lambda d: dict(staging_map=_map(d, (1, 2, 3)), key=np.int64(4)), "no room"),
        Refusal(dict(indices=(2,)), "indices must ascend and be below 2"),
        Refusal(dict(indices=(0, 1)), "values must have the structure"),
        *_ATTRIBUTES,
    ),
    _state("MapUnstage", _on_map(key=np.int64(5), indices=(0, 1)), *_BAD_KEYS),
    _state(
        "MapUnstageNoKey",
        _on_map(indices=(0, 1)),
        Refusal(lambda d: dict(staging_map=_map(d, ())), "no complete element", by_value=True),
        Refusal(lambda d: dict(staging_map=_map(d).unstage(-2, [0])[0]), "is gone already"),
    ),
    _state("MapPeek", _on_map(key=np.int64(5), indices=(0, 1)), *_BAD_KEYS),
    *(
        _state(f"Map{name}", _on_map(), *_ATTRIBUTES)
        for name in ("Size", "IncompleteSize", "Clear")
    ),
]

ENTRIES = [
    _constructor("FIFOQueueV2", _FREE_SIZE),
    _constructor("PaddingFIFOQueueV2", Refusal(dict(shapes=((), None)), "must list the size")),
    _constructor("PriorityQueueV2", _FREE_SIZE),
    _constructor(
        "RandomShuffleQueueV2",
        Refusal(dict(min_after_dequeue=4), "min_after_dequeue must be from 0 to 3"),
        Refusal(dict(key=0), "key must be a JAX key"),
        key=np.zeros(2, np.uint32),
    ),
    _state(
        "QueueEnqueueV2",
        lambda d: dict(handle=_queue(d), components=_element(d)),
        Refusal(lambda d: dict(handle=_queue(d, size=5)), "holds 5 of 5", by_value=True),
        Refusal(lambda d: dict(handle=_queue(d).close()), "is closed", by_value=True),
        Refusal(dict(components=[0]), "components must have the structure"),
        Refusal(dict(components=[0.5, [0, 0]]), r"components\[0\] must be int32, got float32"),
        Refusal(dict(components=[0, [0]]), r"components\[1\] must have shape \(2,\)"),
        _NO_QUEUE,
    ),
    _state(
        "QueueEnqueueManyV2",
        lambda d: dict(handle=_queue(d, "priority"), components=_element(d, 2)),
        Refusal(lambda d: dict(components=_element(d, 3)), "no room for 3 more", by_value=True),
        Refusal(dict(components=[[0], np.zeros((2, 2))]), r"must have shape \(1, 2\)"),
        Refusal(lambda d: dict(components=_element(d)), "must have rank 1 or more"),
        empty=lambda d: dict(components=_element(d, 0)),
    ),
    _state(
        "QueueDequeueV2",
        _dequeue(),
        Refusal(lambda d: dict(handle=_queue(d, size=0)), "cannot take 1", by_value=True),
        _OTHER_TYPES,
    ),
    _state(
        "QueueDequeueManyV2",
        _dequeue(n=2),
        Refusal(dict(n=4), "cannot take 4: it holds 3"),
        Refusal(dict(n=-1), "n must be at least 0"),
    ),
    _state(
        "QueueDequeueUpToV2",
        lambda d: _dequeue(n=4)(d) | dict(handle=_queue(d).close()),
        Refusal(_dequeue(), "only once it is closed", by_value=True),
        empty=dict(n=0),
        static=dict(padded=True),
    ),
    *(
        _state(name, lambda d: dict(handle=_queue(d)), _NO_QUEUE)
        for name in ("QueueCloseV2", "QueueIsClosedV2", "QueueSizeV2")
    ),
    _state(
        "Stage",
        lambda d: dict(staging_area=_area(d), values=_element(d)),
        Refusal(lambda d: dict(staging_area=_area(d, 3)), "no room for 1 more", by_value=True),
        Refusal(dict(staging_area=None), "staging_area must be a StagingArea"),
    ),
    _state("Unstage", _on_area(), Refusal(lambda d: dict(staging_area=_area(d, 0)), "cannot take")),
    _state(
        "StagePeek",
        _on_area(index=np.int32(1)),
        Refusal(dict(index=np.int32(2)), "index 2 is out of range", by_value=True),
        Refusal(dict(index=np.int32(-1)), "index -1 is out of range"),
    ),
    *(_state(name, _on_area(), *_ATTRIBUTES) for name in ("StageSize", "StageClear")),
    *_MAP_ENTRIES,
    *(entry.of_version(f"Ordered{entry.op}", refused=entry.refused[-1:]) for entry in _MAP_ENTRIES),
    _constructor("Barrier", _FREE_SIZE),
    _state(
        "BarrierInsertMany",
        lambda d: dict(handle=_barrier(d), component_index=1) | _keys(4, 1)(d),
        Refusal(_keys(8, 8), r"keys\[1\] is repeated", by_value=True),
        Refusal(_keys(6, 7, 8), "no room for 3 more keys: it holds 3 of 5"),
        Refusal(lambda d: dict(handle=ops.barrier_close(_barrier(d))), r"keys\[0\] is new", True),
        Refusal(dict(keys=np.int32([1])), "a value for each of 1 keys, got 2"),
        Refusal(dict(component_index=2), "component_index must be from 0 to 1"),
    ),
    _state(
        "BarrierTakeMany",
        lambda d: dict(handle=_barrier(d), num_elements=2, component_types=_TYPES),
        Refusal(dict(num_elements=3), "cannot take 3: it holds 2 complete", by_value=True),
        Refusal(dict(num_elements=3, allow_small_batch=True), "only once it is closed"),
        _OTHER_TYPES,
    ),
    _state(
        "BarrierClose",
        lambda d: dict(handle=_barrier(d)),
        Refusal(lambda d: dict(handle=ops.barrier_close(_barrier(d))), "closed already", True),
    ),
    *(
        _state(name, lambda d: dict(handle=_barrier(d)), _NO_BARRIER)
        for name in ("BarrierReadySize", "BarrierIncompleteSize")
    ),
]
