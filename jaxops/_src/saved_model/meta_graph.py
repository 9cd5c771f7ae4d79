"""A SavedModel: its signatures, its assets, and where its checkpoint has each variable."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxops._src.base import files, host
from jaxops._src.checkpoint import slices
from jaxops._src.io import messages, tensor_proto
from jaxops._src.saved_model import calls, resources, source
from jaxops._src.saved_model.attributes import shape_of
from jaxops._src.saved_model.folder import Folder
from jaxops._src.saved_model.graph import CONTROL, Graph, Node, Tensor, in_order
from jaxops._src.saved_model.reading import Closure, Library
from jaxops._src.saved_model.source import End, Source, TensorDescription

_INITIALIZER = "__saved_model_init_op"
_OBJECTS = b"_CHECKPOINTABLE_OBJECT_GRAPH"


class Place(NamedTuple):
    """A tensor of the checkpoint, and the slice of it that a partitioned variable has."""

    key: bytes
    part: str


class SavedModel(Source):
    def __init__(self, folder: Folder, signature: str | None) -> None:
        self._folder, self._signature = folder, signature
        self._message = message = _serving_graph(folder)
        self.library = Library(
            message.graph_def,
            message.meta_info_def.stripped_op_list.op,
            functools.partial(_closure, message.object_graph_def),
        )
        chosen = message.signature_def[_signature_name(message.signature_def, signature)]
        self.inputs, self.outputs = dict(_ends(chosen.inputs)), dict(_ends(chosen.outputs))
        self.constants = {
            Tensor.parsed(each.tensor_info.name): np.array(
                os.fsencode(files.join(folder.path, "assets", each.filename)), object
            )
            for each in _assets(message)
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return SavedModel, (self._folder, self._signature)

    def may_read(self, path: str) -> bool:
        return self._folder.has(path)

    def initializers(self) -> list[Node]:
        message = self._message
        if _INITIALIZER in message.signature_def:
            names = [each.name for each in message.signature_def[_INITIALIZER].outputs.values()]
        else:
            keys = ("saved_model_main_op", "legacy_init_op")
            names = [name for key in keys for name in message.collection_def[key].node_list.value]
        return self._leading_to(names)

    def with_weights(self, graph: Graph) -> tuple[Graph, dict[str, Any]]:
        return graph, {}

    def restored(self, name: str, blank: Any) -> Any:
        if name not in self._places:
            return blank
        saved = [self._tensor(place.key)[self._box(place)] for place in self._places[name]]
        if len(saved) == 2:
            given = dict(table_handle=blank, keys=saved[0], values=saved[1])
            return calls.called("LookupTableImportV2", given)
        value = np.array(saved[0], self._tensor(self._places[name][0].key).dtype)
        if value.dtype != blank.dtype:
            raise ValueError(f"the variable is {blank.dtype}, and the checkpoint's {value.dtype}")
        return value

    def label(self, name: str) -> tuple[str, bool]:
        key = self._places[name][0].key if name in self._places else None
        return self._objects.get(key, (name, name in self._trainable))

    def save(self, path: str, values: Mapping[str, Any]) -> None:
        tensors = dict(self._folder.tensors)
        for name, value in values.items():
            if name not in self._places:
                raise ValueError(f"the model's checkpoint has no place for {name!r}")
            if len(places := self._places[name]) == 2:
                tensors |= self._exported(value, places)
                continue
            tensors[places[0].key] = tensors[places[0].key].copy() if places[0].part else value
            if places[0].part:
                tensors[places[0].key][self._box(places[0])] = value
        self._folder._replace(tensors=tensors).write(path)

    def _exported(self, table: Any, places: list[Place]) -> dict[bytes, np.ndarray]:
        if table.reserved_keys:
            raise ValueError("a dense hash table cannot be saved, as its buckets are not ours")
        with jax.enable_x64(True):
            parts = zip(places, table.export(), strict=True)
        return {key: np.asarray(x, self._tensor(key).dtype) for (key, _), x in parts}

    def _leading_to(self, names: list[str]) -> list[Node]:
        ends = [Tensor(Tensor.parsed(name).node, CONTROL) for name in names if name]
        return in_order(self.library.main.nodes, ends)

    @functools.cached_property
    def _places(self) -> dict[str, list[Place]]:
        """Read from the graph that restores them, which assigns what `RestoreV2` gives."""
        graph, places = self.library.main, {}
        for node in self._leading_to([self._message.saver_def.restore_op_name]):
            saved = [graph.source(tensor) for tensor in node.inputs[1:]]
            if saved and all(graph.nodes[tensor.node].op == "RestoreV2" for tensor in saved):
                for name in resources.changed_by(graph, node):
                    places[name] = [_place(graph, tensor) for tensor in saved]
        return places

    @functools.cached_property
    def _objects(self) -> dict[bytes | None, tuple[str, bool]]:
        """TensorFlow 2 numbers its objects alike in the graph's file and in the checkpoint."""
        if _OBJECTS not in self._folder.tensors:
            return {}
        message_type = source.proto("trackable_object_graph").TrackableObjectGraph
        data = host.string(self._folder.tensors[_OBJECTS], "the checkpoint's objects")
        objects = messages.parsed(message_type, data, "the checkpoint's list of objects").nodes
        return {
            attribute.checkpoint_key.encode(): (saved.variable.name, saved.variable.trainable)
            for saved, tracked in zip(self._message.object_graph_def.nodes, objects, strict=False)
            for attribute in tracked.attributes
            if saved.HasField("variable")
        }

    @functools.cached_property
    def _trainable(self) -> set[str | None]:
        """As TensorFlow 1 lists them."""
        listed = self._message.collection_def["trainable_variables"].bytes_list.value
        message_type = source.proto("variable").VariableDef
        names = (messages.parsed(message_type, each, "a variable").variable_name for each in listed)
        return {resources.name_at(self.library.main, Tensor.parsed(name)) for name in names}

    def _tensor(self, key: bytes) -> np.ndarray:
        if key not in self._folder.tensors:
            raise ValueError(f"the model's variables/ folder has no tensor {key!r}")
        return self._folder.tensors[key]

    def _box(self, place: Place) -> tuple[Any, ...]:
        shape = self._tensor(place.key).shape
        if (part := slices.parsed_slice(place.part, shape)).full_shape != shape:
            raise ValueError(f"{place.key!r} has shape {shape}, expected {part.full_shape}")
        return (*(slice(each.start, each.stop) for each in part.ranges), ...)


@functools.cache
def _file_type() -> Any:
    """TensorBoard ships every message of a SavedModel but the outermost."""
    graph_type = source.proto("meta_graph").MetaGraphDef
    fields = {
        "saved_model_schema_version": (1, "int64"),
        "meta_graphs": (2, f"repeated {graph_type.DESCRIPTOR.full_name}"),
    }
    return messages.declared(graph_type, SavedModel=fields).SavedModel


def _serving_graph(folder: Folder) -> Any:
    is_text = folder.graph.endswith(".pbtxt")
    graphs = source.parsed(_file_type(), folder.files[folder.graph], is_text).meta_graphs
    tags = [set(each.meta_info_def.tags) for each in graphs]
    # TensorFlow Hub's modules have no tag for inference.
    for wanted in ({"serve"}, set(), *tags[: len(graphs) == 1]):
        if wanted in tags:
            return graphs[tags.index(wanted)]
    raise ValueError(f"the file has no graph with the tag 'serve', only {list(map(sorted, tags))}")


def _signature_name(signatures: Mapping[str, Any], name: str | None) -> str:
    names = sorted(each for each in signatures if not each.startswith("__saved_model_"))
    if not names:
        raise ValueError("the model has no signature; save it again with signatures=")
    chosen = name if name is not None else names[0] if len(names) == 1 else "serving_default"
    if chosen not in names:
        raise ValueError(f"the model has no signature {chosen!r}; give signature= one of {names}")
    return chosen


def _ends(infos: Mapping[str, Any]) -> Iterator[tuple[str, End]]:
    """A sparse or ragged tensor is its parts."""
    for name, info in sorted(infos.items()):
        dtype = tensor_proto.numbered_type(info.dtype)
        if info.HasField("composite_tensor"):
            parts = info.composite_tensor.components
            yield from _ends({f"{name}/{place}": part for place, part in enumerate(parts)})
        elif info.HasField("coo_sparse"):
            for part in ("dense_shape", "indices", "values"):
                tensor = Tensor.parsed(getattr(info.coo_sparse, f"{part}_tensor_name"))
                kind = dtype if part == "values" else np.dtype(np.int64)
                yield f"{name}/{part}", End(tensor, TensorDescription(None, kind))
        else:
            shape = shape_of(info.tensor_shape) if info.HasField("tensor_shape") else None
            yield name, End(Tensor.parsed(info.name), TensorDescription.of(shape, dtype))


def _assets(message: Any) -> list[Any]:
    message_type = source.proto("meta_graph").AssetFileDef
    packed = message.collection_def["saved_model_assets"].any_list.value
    return [
        *(messages.parsed(message_type, x.value, "an asset") for x in packed),
        *message.asset_file_def,
    ]


def _closure(objects: Any, name: str) -> Closure:
    function = objects.concrete_functions[name]
    known = [number for number in function.bound_inputs if 0 <= number < len(objects.nodes)]
    tensors = [objects.nodes[number].captured_tensor for number in known]
    results = function.output_signature
    listed = [*results.list_value.values, *results.tuple_value.values]
    return Closure(
        [(each.concrete_function, each.name) for each in tensors],
        [not each.HasField("none_value") for each in listed],
    )


def _place(graph: Graph, tensor: Tensor) -> Place:
    texts = []
    for listing in graph.nodes[tensor.node].inputs[1:3]:
        items = host.text(graph.nodes[graph.source(listing).node].required("value"), "a name")
        texts += items.ravel()[tensor.port :][:1].tolist()
    if len(texts) != 2:
        raise ValueError(f"node {tensor.node!r} does not name its output {tensor.port}")
    return Place(texts[0], texts[1].decode())
