"""Makes serialized `Example` and `SequenceExample` records, from arrays or from JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxops._src.base import dtypes, host, text_lines
from jaxops._src.base.declaration import op
from jaxops._src.base.extras import import_extra
from jaxops._src.io.example_format import message_types

_BASE64 = re.compile(r"[\w+/-]*={0,2}", re.ASCII)


@op(kind="host")
def serialize_example(features: Mapping[str, Any]) -> bytes:
    """The `Example` record that holds these features: undoes `parse_single_example`.

    Each is a scalar or an array, whose shape is not stored. Integers, bools and `ops.wide` ids
    become `int64`, and floats are rounded to `float32`. An empty list has no type, and reads as
    missing. Equal features give equal bytes.

    >>> record = ops.io.serialize_example({"city": "Oslo", "point": [59.5, 10.75]})
    >>> ops.io.parse_single_example(record, {"point": ops.io.FixedLenFeature([2], np.float32)})
    {'point': array([59.5 , 10.75], dtype=float32)}
    """
    example = message_types().Example(features=_features(features, "features"))
    return example.SerializeToString(deterministic=True)


@op(kind="host")
def serialize_sequence_example(context: Mapping[str, Any], sequences: Mapping[str, Any]) -> bytes:
    """The `SequenceExample` record of a context and of sequences.

    The context is as in `serialize_example`. Each sequence is an array whose first axis counts the
    steps, or a list of steps, which may differ in length.

    >>> record = ops.io.serialize_sequence_example({"user": 7}, {"clicks": [[1, 2], [3]]})
    >>> spec = {"clicks": ops.io.VarLenFeature(np.int64)}
    >>> ops.io.parse_single_sequence_example(record, None, spec)[1]["clicks"].indices.tolist()
    [[0, 0], [0, 1], [1, 0]]
    """
    lists = {
        key: {"feature": _steps(steps, f"sequences[{key!r}]")}
        for key, steps in _items(sequences, "sequences")
    }
    example = message_types().SequenceExample(
        context=_features(context, "context"), feature_lists={"feature_list": lists}
    )
    return example.SerializeToString(deterministic=True)


@op("DecodeJSONExample", kind="host")
def decode_json_example(json_examples: Any) -> np.ndarray:
    """Turns each `Example` in protobuf's JSON form into a record that `parse_example` reads.

    >>> text = '{"features": {"feature": {"age": {"int64List": {"value": [31]}}}}}'
    >>> ops.io.decode_json_example(text).item() == ops.io.serialize_example({"age": 31})
    True
    """
    texts = host.text(json_examples, "json_examples")
    records = [_from_json(text, number) for number, text in enumerate(texts.flat)]
    return np.array(records, object).reshape(texts.shape)


def _items(features: Any, name: str) -> Iterable[tuple[str, Any]]:
    host.require_untraced([] if isinstance(features, Mapping) else features, name)
    if not isinstance(features, Mapping):
        raise TypeError(f"{name} must be a dict, got {type(features).__name__}")
    for key in features:
        if not isinstance(key, str):
            raise TypeError(f"the keys of {name} must be str, got {key!r}")
    return features.items()


def _features(features: Any, name: str) -> dict[str, Any]:
    items = _items(features, name)
    return {"feature": {key: _feature(value, f"{name}[{key!r}]") for key, value in items}}


def _steps(steps: Any, name: str) -> list[dict[str, Any]]:
    listed = steps if isinstance(steps, list | tuple) else host.array(steps, name)
    if isinstance(listed, np.ndarray) and listed.ndim == 0:
        raise ValueError(f"{name} must be a list of steps, got a scalar")
    features = [_feature(step, f"{name}[{number}]") for number, step in enumerate(listed)]
    if len(kinds := set().union(*features)) > 1:
        raise TypeError(f"the steps of {name} must have one type, got {sorted(kinds)}")
    return features


def _feature(value: Any, name: str) -> dict[str, Any]:
    array, has_type = host.array(value, name).ravel(), hasattr(value, "dtype")
    if array.dtype == object:
        return {"bytes_list": {"value": array.tolist()}}
    if array.dtype in dtypes.COMPLEX.dtypes:
        raise TypeError(f"{name} must hold real numbers or strings, got {array.dtype}")
    if not (has_type or array.size):
        return {}
    if array.dtype in dtypes.FLOAT.dtypes and not has_type:
        # NumPy makes floats of a list that holds both 2**63 and a smaller integer.
        items = np.asarray(value, object).ravel()
        array = items if all(isinstance(item, int | np.integer) for item in items) else array
    if array.dtype not in dtypes.FLOAT.dtypes:
        if (largest := int(array.max(initial=0))) >= 2**63:
            raise ValueError(f"{name} holds {largest}, which does not fit int64; use ops.wide")
        return {"int64_list": {"value": array.astype(np.int64).tolist()}}
    with np.errstate(over="ignore"):
        rounded = array.astype(np.float32)
    if (is_lost := np.isinf(rounded) & ~np.isinf(array)).any():
        raise ValueError(f"{name} holds {array[is_lost][0]}, which does not fit float32")
    return {"float_list": {"value": rounded.tolist()}}


def _from_json(text: bytes, number: int) -> bytes:
    json_format = import_extra("google.protobuf.json_format", "io")
    try:
        source = text_lines.without_mark(text, "it").decode()
        example = json_format.Parse(source, message_types().Example())
        _require_well_formed(json.loads(source))
    except (json_format.ParseError, ValueError) as error:
        raise ValueError(f"expected an Example in JSON as string {number}: {error}") from error
    return example.SerializeToString(deterministic=True)


def _require_well_formed(example: Any) -> None:
    """`protobuf` takes an empty list or string for a message, and skips what is not base64."""
    for feature in _members(_members(_members(example).get("features")).get("feature")).values():
        for kind, items in _members(feature).items():
            for item in _members(items).get("value") or ():
                if kind.startswith("bytes") and not _BASE64.fullmatch(item):
                    raise ValueError(f"{item[:40]!r} is not base64")


def _members(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict | None):
        raise ValueError(f"{value!r} is not an object")
    return value or {}
