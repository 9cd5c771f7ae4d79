"""Joins a server's requests into one batch, and takes the answers apart again."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxops._src.base import convert, dtypes, host, raw, static
from jaxops._src.base.convert import TensorLike
from jaxops._src.base.declaration import op, outputs

_SHARING = ("container", "shared_name")
_SCHEDULING = (
    "num_batch_threads",
    "batch_timeout_micros",
    "grad_timeout_micros",
    "max_enqueued_batches",
    "batching_queue",
)


@outputs
class Batched(NamedTuple):
    """The joined tensors, a row `[id, start, end]` for each request, and the first one's id."""

    batched_tensors: list[jax.Array]
    batch_index: np.ndarray
    id: np.ndarray


@op(
    "Batch",
    inert=(*_SHARING, *_SCHEDULING),
    allowed_batch_sizes=raw.keyword("allowed_batch_sizes", []),
    others=raw.fixed(()),
)
def batch(
    in_tensors: Sequence[TensorLike],
    max_batch_size: int,
    *,
    allowed_batch_sizes: Sequence[int] = (),
    others: Sequence[Sequence[TensorLike]] = (),
) -> Batched:
    """Joins one request's tensors with those of `others` along axis 0. Ids count the requests.

    TensorFlow waits for other threads to bring theirs; here the caller has them. Copies of the
    first row fill the batch to the next of `allowed_batch_sizes`, so that few sizes are compiled.

    >>> (x,), index, _ = ops.batch([[1, 2]], 4, allowed_batch_sizes=[2, 4], others=[[[3]]])
    >>> x, ops.unbatch(10 * x, index, 1)
    (Array([1, 2, 3, 1], dtype=int32), Array([30], dtype=int32))
    """
    most = static.integer(max_batch_size, "max_batch_size", 1)
    allowed = static.integers(allowed_batch_sizes, "allowed_batch_sizes", 1)
    if allowed and (allowed[-1] != most or list(allowed) != sorted(set(allowed))):
        raise ValueError(f"allowed_batch_sizes must ascend to {most}, got {allowed}")
    requests = [_request(tensors) for tensors in (in_tensors, *others)]
    if len({tuple((x.shape[1:], x.dtype) for x in request) for request in requests}) > 1:
        raise ValueError("the requests must agree in their tensors' number, types and row shapes")
    bounds = np.cumsum([0, *(len(request[0]) for request in requests)])
    if not 0 < bounds[-1] <= most:
        raise ValueError(f"the requests must have from 1 to {most} rows, got {bounds[-1]}")
    missing = min((size for size in allowed if size >= bounds[-1]), default=bounds[-1]) - bounds[-1]
    joined = map(jnp.concatenate, zip(*requests, strict=True))
    index = np.stack([np.arange(len(requests)), bounds[:-1], bounds[1:]], axis=1)
    filled = [jnp.concatenate([x, jnp.repeat(x[:1], missing, 0)]) for x in joined]
    return Batched(filled, index, np.array(0))


@op("Unbatch", inert=(*_SHARING, "timeout_micros"))
def unbatch(batched_tensor: TensorLike, batch_index: TensorLike, id: TensorLike) -> jax.Array:
    """Takes the rows of request `id` out of a result that was computed for a whole `batch`.

    Each row of `batch_index` holds a request's id and the start and end of its rows. Only
    `batched_tensor` may be traced.

    >>> ops.unbatch([10, 20, 30], [[0, 0, 1], [1, 1, 3]], 1)
    Array([20, 30], dtype=int32)
    """
    (batched,) = _request([batched_tensor])
    return jnp.asarray(batched[_rows(batch_index, id, batched.shape[0])])


@op("UnbatchGrad", inert=_SHARING)
def unbatch_grad(
    original_input: TensorLike, batch_index: TensorLike, grad: TensorLike, id: TensorLike
) -> jax.Array:
    """The gradient of `unbatch`: `grad` in the rows of request `id`, and 0 in the others."""
    batched, slopes = convert.matching(dtypes.NUMBER, original_input=original_input, grad=grad)
    convert.require_min_rank(batched, "original_input", 1)
    rows = _rows(batch_index, id, batched.shape[0])
    convert.require_shape(slopes, "grad", (rows.stop - rows.start, *batched.shape[1:]))
    return jnp.pad(
        slopes, [(rows.start, batched.shape[0] - rows.stop)] + [(0, 0)] * (slopes.ndim - 1)
    )


def _request(tensors: Sequence[Any]) -> list[Any]:
    arrays = [convert.tensor(tensor, "a request's tensor") for tensor in tensors]
    shapes = [array.shape for array in arrays]
    if len({shape[:1] for shape in shapes}) != 1 or () in shapes:
        raise ValueError(f"a request needs tensors with equally many rows, got shapes {shapes}")
    return arrays


def _rows(batch_index: Any, id: Any, count: int) -> slice:
    static.require_concrete(batch_index, "batch_index")
    index, wanted = host.array(batch_index, "batch_index", dtypes.INTEGER), static.integer(id, "id")
    convert.require_shape(index, "batch_index", (None, 3))
    found = index[index[:, 0] == wanted, 1:].tolist()
    if len(found) != 1 or not 0 <= found[0][0] <= found[0][1] <= count:
        raise ValueError(f"id {wanted} needs one range within the {count} rows, got {found}")
    return slice(*found[0])
