"""`signatures.txt` says what TensorFlow's registry says. `python -m` this module writes it."""

import inspect
import re
from pathlib import Path

import pytest

from jaxops import raw_ops
from jaxops._src.base.declaration import DECLARATIONS
from jaxops._src.saved_model import signatures
from jaxops._src.saved_model.signatures import Argument
from tests.support import tensorflow

pytestmark = pytest.mark.quick

TABLE = Path(signatures.__file__).with_suffix(".txt")

OF_THE_RUNNER = """
    BatchFunction Case Const DeviceIndex DisableCopyOnRead Enter Exit FakeParam If NoOp
    PartitionedCall Print RefIdentity StatefulPartitionedCall While
""".split()  # noqa: SIM905

FORBIDDEN = re.compile(
    r"Queue|Stage$|Stage[A-Z]|Unstage|^(Ordered)?Map[A-Z]|Barrier|Accumulator|TensorsMap|Reader"
    r"|Iterator|Session|TemporaryVariable|^Stateful(?!Part)|^(Batch|Unbatch|UnbatchGrad|Abort)$"
    r"|^(Save|Restore|MergeV2|WriteFile|MatchingFiles|ImmutableConst|RecordInput|Timestamp)"
    r"|Remap|CandidateSampler|TensorArrayGrad|DestroyResource"
)
"""They touch files or the process, or their state lives outside variables and tables."""

CHANGES = re.compile(
    r"Assign|Apply|^(Resource)?Scatter|CountUpTo|Rng|InitializeTable|Table(Insert|Import|Remove)"
)


def line(tf, name):
    definition = tf.compat.v1.Graph().op_def_for_type(name)
    known = {each.name for each in (*definition.input_arg, *definition.attr)}
    keywords = inspect.signature(getattr(tf.raw_ops, name)).parameters
    renamed = iter(keyword for keyword in keywords if keyword not in known)

    def input_word(each):
        count = Argument.of(each).count
        is_changed = CHANGES.search(name) and (
            each.is_ref or each.type == tf.resource.as_datatype_enum
        )
        word = each.name if each.name in keywords else next(renamed)
        return word + f"*{count}" * bool(count) + "!" * bool(is_changed)

    inputs = list(map(input_word, definition.input_arg))
    outputs = list(map(Argument.of, definition.output_arg))
    counts = {Argument.of(each).count for each in (*definition.input_arg, *definition.output_arg)}
    defaults = [
        f"{each.name}={each.default_value.i or each.default_value.type}"
        for each in definition.attr
        if each.name in counts | {output.type for output in outputs}
        and (each.default_value.i or each.default_value.type)
    ]
    results = [f"{each.name}:{each.type}" + f"*{each.count}" * bool(each.count) for each in outputs]
    words = ["-" * bool(FORBIDDEN.search(name)) + name, *inputs, "->", *results]
    return " ".join(words + ["|", *defaults] * bool(defaults)) + "\n"


def text(tf):
    return "".join(line(tf, name) for name in sorted({*raw_ops.__all__, *OF_THE_RUNNER}))


def test_the_table_is_current():
    assert TABLE.read_text("ascii") == text(tensorflow()), f"run: python -m {__name__}"


def test_only_the_guarded_ops_take_a_file():
    takers = {
        name
        for name in raw_ops.__all__
        for keyword in inspect.signature(getattr(raw_ops, name)).parameters
        if re.search("file|path$|prefix|stream|region", keyword)
        and signatures.table()[name].is_allowed
    }
    assert takers == {"InitializeTableFromTextFileV2", "PrintV2", "ReadFile"}


def test_no_allowed_op_changes_the_host():
    guarded = [
        name
        for name, declaration in DECLARATIONS.items()
        if "guarded" in declaration.function.__wrapped__.__code__.co_qualname
    ]
    assert "WriteFile" in guarded
    assert [name for name in guarded if signatures.table()[name].is_allowed] == []


if __name__ == "__main__":
    TABLE.write_text(text(tensorflow()), "ascii")
