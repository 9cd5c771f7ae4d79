"""A run's hyperparameters, in the messages of TensorBoard's plugin."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxops._src.base.extras import import_extra
from jaxops._src.base.tracing import is_traced
from jaxops._src.summary import arguments, protos

PLUGIN = "hparams"

_TYPES = {bool: "DATA_TYPE_BOOL", float: "DATA_TYPE_FLOAT64", str: "DATA_TYPE_STRING"}


def split(values: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """The concrete values as the plugin stores them, and the traced ones."""
    if not isinstance(values, Mapping) or not values:
        raise TypeError(f"values must be a dict of hyperparameters by name, got {values!r:.80}")
    concrete, traced = {}, {}
    for name, value in _flattened(values, ""):
        if name in concrete or name in traced:
            raise ValueError(f"values has two hyperparameters with the name {name!r}")
        if not is_traced(*jax.tree.leaves(value)):
            concrete[name] = _stored(value)
        elif (array := arguments.logged_array(value, f"values[{name!r}]")).size == 1:
            traced[name] = array.reshape(())
        else:
            raise ValueError(f"values[{name!r}] is traced, and must then be a single number")
    return concrete, traced


def values_of(given: Mapping[str, Any], metrics: list[str]) -> Iterator[Any]:
    values = {name: _stored(value) for name, value in given.items()}
    if metrics:
        infos = [dict(name=name, type=_TYPES[type(value)]) for name, value in values.items()]
        tags = [dict(name=dict(tag=tag)) for tag in metrics]
        yield _value("experiment", dict(hparam_infos=infos, metric_infos=tags))
    fields = {bool: "bool_value", float: "number_value", str: "string_value"}
    hparams = {name: {fields[type(value)]: value} for name, value in values.items()}
    yield _value("session_start_info", dict(hparams=hparams, start_time_secs=time.time()))


def contents_of(content: bytes) -> tuple[str, Any] | None:
    data = protos.parsed(_message_type(), content, "the hyperparameters")
    match data.WhichOneof("data"):
        case "session_start_info":
            given = sorted(data.session_start_info.hparams.items())
            return "hparams", {name: getattr(x, x.WhichOneof("kind")) for name, x in given}
        case "experiment":
            return "metrics", [info.name.tag for info in data.experiment.metric_infos]
    return None


def _flattened(values: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        name = prefix + arguments.checked_tag(key if isinstance(key, bytes) else str(key))
        is_nested = isinstance(value, Mapping) and value
        yield from _flattened(value, f"{name}/") if is_nested else [(name, value)]


def _stored(value: Any) -> bool | float | str:
    """What a `float` cannot hold, or the plugin cannot show as one, becomes text."""
    if isinstance(value, np.ndarray | np.generic | jax.Array) and value.size == 1:
        scalar = np.asarray(value).ravel()[0]
        # Through its shortest digits, the `float32` nearest to 0.1 is 0.1.
        value = float(str(scalar)) if isinstance(scalar, np.floating) else np.asarray(value).item()
    if isinstance(value, bool):
        return value
    if isinstance(value, int | float) and abs(value) < 2**1023 and float(value) == value:
        return float(value)
    return arguments.checked_tag(value if isinstance(value, bytes) else str(value))


def _value(kind: str, fields: dict[str, Any]) -> Any:
    content = _message_type()(**{kind: fields}).SerializeToString()
    return protos.plugin_value(f"_hparams_/{kind}", np.zeros((), np.float32), PLUGIN, content)


def _message_type() -> Any:
    return import_extra("tensorboard.plugins.hparams.plugin_data_pb2", "summary").HParamsPluginData
