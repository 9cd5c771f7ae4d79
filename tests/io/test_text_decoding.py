import codecs
import csv
import io

import jax.numpy as jnp
import numpy as np
import pytest

import jaxops as ops
from tests.mutations import assert_decoded_or_refused, mutated
from tests.strings.fuzzing import assert_agrees_with_tensorflow
from tests.support import assert_close

RECORD = b'12,"Doe, ""J.""",-2.5e3,caf\xc3\xa9'
DEFAULTS = [np.int64([]), "", 0.5, "none"]


def csv_arguments(f):
    pieces = [b"1", b"25", b"1", b" ", b"a", b",", b'"', b'""', b"\n", b"\r", b"\xff", b"NA", b";"]
    fields = [f.pick(b"%b", b'"%b"') % f.string(pieces, f.pick(1, 1, 3)) for _ in range(3)]
    selected, delimiter = f.pick([], [], [0], [1], [0, 2]), f.pick(",", ";")
    kinds = [np.array([b"?"], object)] * 6 + [np.int32([7]), np.float32([7]), np.int64([])]
    return dict(
        records=delimiter.encode().join(fields).rstrip(b"\r\n"),
        record_defaults=[f.pick(*kinds) for _ in selected or fields],
        field_delim=delimiter,
        use_quote_delim=f.pick(False, True, True),
        na_value=f.pick("", "NA"),
        select_cols=selected,
    )


def raw_arguments(f):
    dtype = np.dtype(f.pick(np.uint8, np.int16, jnp.bfloat16, np.float32, np.int64, np.complex64))
    size = f.pick(0, 6, 8, 16)
    texts = np.array([f.rng.bytes(size), f.rng.bytes(f.pick(size, size, 8))], object)
    return dict(bytes=texts, out_type=dtype, little_endian=f.pick(False, True))


def padded_arguments(f):
    return dict(
        input_bytes=f.strings(3),
        fixed_length=f.pick(0, 4, 6, 8),
        out_type=np.dtype(f.pick(np.int8, np.uint16, jnp.bfloat16, np.int32, np.float64)),
        little_endian=f.pick(False, True),
    )


DRAWS = {
    "DecodeCSV": csv_arguments,
    "DecodeRaw": raw_arguments,
    "DecodePaddedRaw": padded_arguments,
    "EncodeBase64": lambda f: dict(input=f.strings(3), pad=f.pick(False, True)),
    "DecodeBase64": lambda f: dict(input=f.string([*b"Q z9 -_ A7x = == +".split(), b"\n"], 4)),
}


@pytest.mark.parametrize("tf_op", DRAWS)
def test_agrees_with_tensorflow(tf_op):
    assert_agrees_with_tensorflow(tf_op, DRAWS[tf_op])


@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize("end", [b"", b"\n", b"\r\n", b"\r"])
def test_a_byte_order_mark_and_line_ends_change_nothing(mark, end):
    records = [mark + record + end for record in (RECORD, b'"3",,,', b'4,a,1,"b\r\n"')]
    want = [
        np.int64([12, 3, 4]),
        np.array([b'Doe, "J."', b"", b"a"], object),
        np.float32([-2500, 0.5, 1]),
        np.array(["café".encode(), b"none", b"b\r\n"], object),
    ]
    assert_close(ops.io.decode_csv(records, DEFAULTS), want, exact=True)


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_reads_what_the_csv_module_writes(quoting):
    row, file = ["007", " a ", '"', "x\ty", "1\n2", "", "é" * 10**5], io.StringIO()
    csv.writer(file, delimiter="\t", quoting=quoting).writerow(row)
    columns = ops.io.decode_csv(file.getvalue(), [""] * len(row), field_delim="\t")
    assert [column.item().decode() for column in columns] == row


def test_python_defaults_take_tensorflows_types():
    columns = ops.io.decode_csv(",,,1", [[0], 0.0, 2**40, []])
    assert [column.dtype for column in columns] == [np.int32, np.float32, np.int64, np.float32]


def test_an_error_names_the_field_the_record_and_the_text():
    with pytest.raises(ValueError, match="a number in field 2 of record 1, got b'1,5'"):
        ops.io.decode_csv(["a,b,1.5", 'a,b,"1,5"'], [0.0], select_cols=[2])


def test_damaged_records_are_read_or_refused():
    assert_decoded_or_refused(lambda record: ops.io.decode_csv(record, DEFAULTS), mutated(RECORD))


def test_damaged_base64_is_read_or_refused():
    text = ops.io.encode_base64(RECORD, pad=True).item()
    assert_decoded_or_refused(ops.io.decode_base64, mutated(text))


def test_any_byte_but_zero_is_true():
    assert ops.io.decode_raw(b"\0\1\2", bool).view(np.uint8).tolist() == [0, 1, 1]


def test_a_quoted_field_that_a_line_reader_has_cut_names_the_cause(tmp_path):
    (tmp_path / "notes.csv").write_bytes(b'1,"two\r\nlines"\r\n')
    lines = list(ops.io.text_line_reader(tmp_path / "notes.csv"))
    with pytest.raises(ValueError, match="goes on in the next line of a file, join the lines"):
        ops.io.decode_csv(lines, [0, ""])
    assert ops.io.decode_csv(b"\n".join(lines), [0, ""])[1] == b"two\nlines"
