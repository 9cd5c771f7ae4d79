"""Vectors for TensorBoard's projector, which reads files of its own and no events."""

from __future__ import annotations

import functools
import io
import json
import re
import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxops._src.base import files, host, strings
from jaxops._src.base.extras import import_extra
from jaxops._src.base.turns import turn_at
from jaxops._src.base.wide import Wide
from jaxops._src.summary import arguments, protos
from jaxops._src.summary.log_folders import Attachment

PLUGIN = "jaxops_embedding"
"""That of the event, which holds the vectors and the labels as they were given."""

_SEPARATORS = re.compile("[\t\n\v\f\r\x1c-\x1e\x85\u2028\u2029]")


class Embedding(NamedTuple):
    """`float32` vectors `(points, size)`. The labels are a list, a dict of lists, or `None`."""

    vectors: np.ndarray
    labels: list[Any] | dict[str, list[Any]] | None


def label_columns(labels: Any, points: int) -> tuple[list[str] | None, list[Any]]:
    """The names of the columns, if they have any, and an array for each."""
    if labels is None:
        return None, []
    if not isinstance(labels, Mapping):
        return None, [_column(labels, "labels", points)]
    names = list(map(arguments.checked_tag, labels))
    return names, [_column(labels[key], f"labels[{key!r}]", points) for key in labels]


def values_of(
    tag: str, names: list[str] | None, step: Any, vectors: np.ndarray, columns: list[Any]
) -> list[Any]:
    vectors = vectors.astype(np.float32)
    lists = [list(map(_plain, np.asarray(column).tolist())) for column in columns]
    labels = dict(zip(names, lists, strict=True)) if names else next(iter(lists), None)
    event = protos.plugin_value(tag, vectors, PLUGIN, json.dumps(labels).encode())

    stem = f"embedding-{uuid.uuid4().hex[:16]}"
    entry: dict[str, Any] = dict(
        tensor_name=f"{tag} at step {np.asarray(step)}", tensor_shape=vectors.shape
    )
    np.savetxt(table := io.BytesIO(), vectors, "%.9g", "\t")
    contents = {entry.setdefault("tensor_path", f"{stem}.tsv"): table.getvalue()}
    if lists:
        # The projector takes the first line for a heading if it has a tab, and only then.
        rows = [*([names] if names and len(names) > 1 else []), *zip(*lists, strict=True)]
        text = "".join("\t".join(map(_cell, row)) + "\n" for row in rows)
        contents[entry.setdefault("metadata_path", f"{stem}-labels.tsv")] = text.encode()
    return [Attachment(contents, functools.partial(_announce, entry)), event]


def from_event(vectors: np.ndarray, content: bytes) -> Embedding:
    return Embedding(vectors, json.loads(content))


def _column(labels: Any, name: str, points: int) -> Any:
    column: Any = labels
    if not isinstance(labels, Wide) and strings.holds_text(labels):
        column = host.text(labels, name)
        for label in column.flat:
            label.decode()
    elif not isinstance(labels, Wide):
        column = arguments.logged_array(labels, name)
    if column.shape != (points,):
        raise ValueError(
            f"{name} must have one label for each of {points} vectors, got shape {column.shape}"
        )
    return column


def _plain(label: Any) -> Any:
    return label.decode() if isinstance(label, bytes) else label


def _cell(label: Any) -> str:
    """The projector has no quoting, and skips a line that is blank."""
    text = _SEPARATORS.sub(lambda match: ascii(match[0])[1:-1], str(label))
    return text if text.replace("\ufeff", "").strip() else f'"{text}"'


def _announce(entry: dict[str, Any], folder: str) -> None:
    """Adds the files to the run's list, in the place of any with the same tag and step."""
    text_format = import_extra("google.protobuf.text_format", "summary")
    module = import_extra("tensorboard.plugins.projector.projector_config_pb2", "summary")
    config, path = module.ProjectorConfig(), files.join(folder, "projector_config.pbtxt")
    with turn_at(f"{path}.lock"):
        if files.exists(path):
            text_format.Parse(files.read_bytes(path), config)
        kept = [each for each in config.embeddings if each.tensor_name != entry["tensor_name"]]
        del config.embeddings[:]
        config.embeddings.extend([*kept, module.EmbeddingInfo(**entry)])
        files.write_whole(path, text_format.MessageToString(config).encode())
