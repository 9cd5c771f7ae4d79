"""Feature crosses with a separator or a salt of the caller's choice."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxops._src.base import host, raw, static, wide
from jaxops._src.base.declaration import op
from jaxops._src.sparse import cross
from jaxops._src.sparse.tensor import SparseTensor
from jaxops._src.strings.elements import collected
from jaxops._src.strings.hashing import fingerprints, strong_hashes

_INPUTS = raw.keywords("indices", "values", "shapes", build=cross.host_inputs)


@op(
    "SparseCrossV2",
    kind="host",
    inputs=_INPUTS,
    dense_inputs=raw.keyword("dense_inputs"),
    sep=raw.keyword("sep"),
    returns=cross.OUTPUTS,
)
def sparse_cross_joined(
    inputs: Sequence[Any], dense_inputs: Sequence[Any] = (), *, sep: str | bytes = "_X_"
) -> SparseTensor:
    """Crosses features into strings, as `sparse_cross` does, with a separator that you choose.

    It works on the host, and has no gradient.

    Args:
        inputs: Sparse or dense matrices of strings or integers, with one number of rows.
        dense_inputs: More of them.
        sep: The text between the features of a cross.

    Returns:
        A `SparseTensor` of strings, with each row's crosses.

    >>> ops.sparse.sparse_cross_joined([[["red", "blue"]], [[7]]], sep="/").values
    array([b'red/7', b'blue/7'], dtype=object)
    """
    host.require_untraced((inputs, dense_inputs), "an input")
    sparse, dense = cross.by_kind(inputs, dense_inputs)
    features = [*map(cross.of_sparse, sparse), *map(cross.of_dense, dense)]
    return cross.crossed(features, host.string(sep, "sep"))


def _salt_if(strong_hash: Any, salt: Any) -> Any:
    host.require_untraced((strong_hash, salt), "strong_hash or salt")
    return salt if static.flag(strong_hash, "strong_hash") else None


@op(
    "SparseCrossHashed",
    kind="host",
    inputs=_INPUTS,
    dense_inputs=raw.keyword("dense_inputs"),
    num_buckets=raw.keyword("num_buckets"),
    salt=raw.keywords("strong_hash", "salt", build=_salt_if),
    returns=cross.OUTPUTS,
)
def sparse_cross_hashed(
    inputs: Sequence[Any],
    dense_inputs: Sequence[Any] = (),
    *,
    num_buckets: int = 0,
    salt: Sequence[int] | None = None,
) -> SparseTensor:
    """`sparse_cross` into other hash buckets, which a `salt` can keep secret.

    As in TensorFlow, only the low 32 bits of a sparse input's integers are hashed. It works on the
    host, and has no gradient.

    Args:
        inputs: Sparse or dense matrices of strings or integers, with one number of rows.
        dense_inputs: More of them.
        num_buckets: As in `sparse_cross`.
        salt: Two 64-bit integers, the key with which SipHash takes the place of FarmHash. A dense
            input must hold strings then.

    Returns:
        A `SparseTensor` with the bucket of each of a row's crosses.

    >>> features = [[["red"]], [["x"]]]
    >>> for salt in (None, [1, 2]):
    ...     print(ops.sparse.sparse_cross_hashed(features, num_buckets=100, salt=salt).values)
    [83]
    [30]
    """
    host.require_untraced((inputs, dense_inputs), "an input")
    host.require_untraced((num_buckets, salt), "num_buckets or salt")
    sparse, dense = cross.by_kind(inputs, dense_inputs)
    features = [*map(_as_text, map(cross.of_sparse, sparse)), *map(cross.of_dense, dense)]
    hashed = [feature._replace(values=_hashed(feature.values, salt)) for feature in features]
    return cross.crossed(hashed, cross.Hashing(None, cross.bucket_count(num_buckets)))


def _as_text(feature: cross.Feature) -> cross.Feature:
    if not isinstance(feature.values, wide.Wide):
        return feature
    words = np.asarray(feature.values.low, "<u4")
    return feature._replace(values=collected(words.view("V4").tolist(), words.shape))


def _hashed(values: Any, salt: Any) -> wide.Wide:
    if not isinstance(values, wide.Wide):
        return wide.wide(
            fingerprints(values) if salt is None else strong_hashes(values, salt, "salt")
        )
    if salt is not None:
        raise TypeError("with a salt, a dense input must hold strings, got integers")
    return values
