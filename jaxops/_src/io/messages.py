"""Declares the protocol buffers of TensorFlow that TensorBoard does not ship."""

from __future__ import annotations

import functools
import types
from collections.abc import Mapping
from typing import Any

from jaxops._src.base.extras import import_extra


def declared(*imported: Any, **messages: Mapping[str, tuple[int, str]]) -> Any:
    """A namespace with a proto3 class for each message, given as `{field: (number, type)}`.

    A type is a scalar such as `int64` or another of the messages, alone or after `repeated`,
    `oneof` (a message has one such group, `kind`) or `map` (from strings). Each call has a
    descriptor pool to itself, so its names cannot clash with those of another library. It may
    use the `imported` message classes, by their full names.
    """
    file = _protobuf("descriptor_pb2").FileDescriptorProto(name="jaxops.proto", syntax="proto3")
    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for field, (number, declaration) in fields.items():
            _add_field(message, field, number, declaration)
    pool = _protobuf("descriptor_pool").DescriptorPool()
    for each in imported:
        _add_file(pool, each.DESCRIPTOR.file)
        file.dependency.append(each.DESCRIPTOR.file.name)
    pool.Add(file)
    class_of = _protobuf("message_factory").GetMessageClass
    return types.SimpleNamespace(
        **{name: class_of(pool.FindMessageTypeByName(name)) for name in messages}
    )


def parsed(message_type: Any, data: bytes, name: str) -> Any:
    try:
        return message_type.FromString(data)
    except decode_error() as error:
        raise damaged(message_type, name) from error


def decode_error() -> type[Exception]:
    return _protobuf("message").DecodeError


def damaged(message_type: Any, name: str) -> ValueError:
    return ValueError(f"{name} is damaged: expected a serialized {message_type.DESCRIPTOR.name}")


def has_unknown_fields(message: Any) -> bool:
    return len(_protobuf("unknown_fields").UnknownFieldSet(message)) > 0


def drop_unknown_fields(message: Any) -> bool:
    """Drops them at any depth, and says whether there were some."""
    size = message.ByteSize()
    message.DiscardUnknownFields()
    return len(message.SerializeToString()) != size


def _add_file(pool: Any, file: Any) -> None:
    for each in file.dependencies:
        _add_file(pool, each)
    pool.AddSerializedFile(file.serialized_pb)


def _add_field(message: Any, name: str, number: int, declaration: str) -> None:
    label, _, type_name = declaration.rpartition(" ")
    if label == "map":
        entry = message.nested_type.add(name=f"{name.title().replace('_', '')}Entry")
        entry.options.map_entry = True
        _add_field(entry, "key", 1, "string")
        _add_field(entry, "value", 2, type_name)
        label, type_name = "repeated", entry.name
    field = message.field.add(name=name, number=number)
    field.label = field.LABEL_REPEATED if label == "repeated" else field.LABEL_OPTIONAL
    if type_name.islower():
        field.type = field.Type.Value(f"TYPE_{type_name.upper()}")
    else:
        field.type, field.type_name = field.TYPE_MESSAGE, type_name
    if label == "oneof":
        field.oneof_index = 0
        if not message.oneof_decl:
            message.oneof_decl.add(name="kind")


@functools.cache
def _protobuf(module: str) -> Any:
    return import_extra(f"google.protobuf.{module}", "io")
