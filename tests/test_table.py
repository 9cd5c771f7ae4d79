"""The table leaves nothing out in silence, and agrees with the declarations."""

import pytest

import jaxops as ops
from jaxops._src.base.declaration import ALIASES, DECLARATIONS, kind_of, op
from tests.table import ENTRIES
from tests.table.entry import of_kind, split_arrays, transformed

pytestmark = pytest.mark.quick


def test_each_device_or_container_op_is_transformed_once_or_says_why_not():
    functions = [entry.function for entry in transformed(ENTRIES)]
    assert len(functions) == len(set(functions))
    excused = {entry.function for entry in ENTRIES if "transformed" in entry.exempt}
    makers = {entry.function for entry in of_kind(ENTRIES, "constant", "constructor")}
    expected = {entry.function for entry in ENTRIES if kind_of(entry.function) != "host"}
    assert set(functions) == expected - excused - makers


def test_what_makes_a_constant_or_a_container_has_no_array_to_transform():
    makers = of_kind(ENTRIES, "constant", "constructor")
    with_arrays = {entry.name for entry in makers if split_arrays(entry.arguments())[0]}
    # They store a key, have no result, and take their size from the values, in that order.
    assert with_arrays == {"RandomShuffleQueueV2", "DestroyResourceOp", "Range"}


def test_no_role_repeats_the_declared_kind():
    for entry in ENTRIES:
        assert entry.role != kind_of(entry.function).replace("container", "state"), entry.name


@pytest.mark.parametrize(
    ("function", "kind"),
    [
        (ops.multiply, "device"),
        (ops.lite.softmax, "device"),
        (ops.io.decode_csv, "host"),
        (ops.io.serialize_example, "host"),
        (ops.tensor_list_push_back, "container"),
        (ops.state.HashTable.insert, "container"),
        (ops.hash_table("int32", "int32").insert, "container"),
    ],
)
def test_kind_of(function, kind):
    assert kind_of(function) == kind


def test_versions_and_aliases_have_the_kind_of_their_op():
    kinds = [DECLARATIONS[name].kind for name in ("AddV2", "ParseExampleV2", "OrderedMapStage")]
    assert kinds == ["device", "host", "container"]
    assert all(kind_of(alias) == kind_of(function) for alias, function in ALIASES.items())


def test_a_wrong_kind_is_refused():
    with pytest.raises(ValueError, match="kind must be one of"):
        op(kind="state")
    with pytest.raises(ValueError, match='effect=True needs kind="host"'):
        op(effect=True)
