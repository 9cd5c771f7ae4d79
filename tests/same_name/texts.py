"""Calls of the ops on strings and on the contents of files."""

import io

import numpy as np
from PIL import Image

from tests.audio.files import wav
from tests.codecs.files import noise, saved
from tests.same_name.call import F32, I32, INTS, SPARSE, U8, Call, X, each

WORDS = np.array([[b" a", b"bc"], [b"", "é".encode()]], object)
PIXELS = noise(8, 8, 3)
FILES = {kind: saved(PIXELS, kind) for kind in ("BMP", "GIF", "JPEG", "PNG")}


def pixels_of(contents):
    """Two encoders compress the same pixels into other bytes."""
    return np.asarray(Image.open(io.BytesIO(np.asarray(contents, object).item())))


def ragged_parts(result):
    """TensorFlow's ragged tensors, which share their rows, as the splits and each one's values."""
    if hasattr(result, "_fields"):
        return list(result)
    tensors = result if isinstance(result, tuple) else [result]
    return [tensors[0].row_splits, *(tensor.values for tensor in tensors)]


STRINGS = {
    **each("fingerprint strip encode_base64", Call(WORDS)),
    **each("to_hash_bucket to_hash_bucket_fast", Call(WORDS, 100)),
    "as_string": [Call(X), Call(INTS), Call(INTS > 0), Call(WORDS)],
    "decode_base64": [Call(["YQ", "YmM="])],
    "fingerprint": [Call(WORDS), Call(INTS, "farmhash64")],
    "join": [Call([WORDS, "x"])],
    "reduce_join": [Call(WORDS), Call(WORDS, 0), Call(WORDS, [0, 1])],
    "regex_full_match": [Call(WORDS, "b.")],
    "regex_replace": [Call(WORDS, "[a-c]", "x")],
    "substr": [Call(WORDS, 0, 1)],
    "to_hash_bucket_strong": [Call(WORDS, 100, [1, 2])],
    "to_number": [Call(["1", "2.5"])],
    **each(
        "unicode_decode unicode_decode_with_offsets",
        Call(WORDS[1], "UTF-8").seen_as(ragged_parts),
        Call(WORDS, "UTF-8").refused("must have rank 1"),
        Call("é", "UTF-8").refused("must have rank 1"),
    ),
    "unicode_encode": [
        Call([[104, 105]], "UTF-8").refused("input_splits"),
        Call([104, 105], "UTF-8", "replace").refused("input_splits must be of an integer type"),
    ],
    "unicode_script": [Call([65, 0x3B1])],
    "unicode_transcode": [Call(WORDS, "UTF-8", "UTF-16-BE")],
    "unsorted_segment_join": [Call(WORDS, [1, 1], 2)],
}

FORMATS = {
    "decode_and_crop_jpeg": [Call(FILES["JPEG"], [1, 2, 3, 4])],
    "decode_bmp": [Call(FILES["BMP"])],
    "decode_gif": [Call(FILES["GIF"])],
    "decode_image": [
        *map(Call, FILES.values()),
        Call(FILES["PNG"], dtype=F32),
        Call(FILES["PNG"], 3).refused("channels="),
    ],
    "decode_jpeg": [Call(FILES["JPEG"])],
    "decode_png": [Call(FILES["PNG"])],
    "encode_jpeg": [Call(PIXELS).seen_as(pixels_of)],
    "encode_png": [Call(PIXELS).seen_as(pixels_of)],
    "extract_jpeg_shape": [Call(FILES["JPEG"])],
    "decode_wav": [Call(wav(INTS))],
    "encode_wav": [Call(X, 8000)],
    "decode_compressed": [Call(WORDS)],
    "decode_csv": [
        Call(["1,,a", '2,3.5,"b,c"'], [0, 1.5, ""]),
        Call("1,,a", [[0], [1.5], [""]]),
        Call("1,2", [np.int64([]), np.float32([])]),
        Call("1,2", [[], []]),
    ],
    "decode_json_example": [
        Call('{"features": {"feature": {"a": {"bytesList": {"value": ["YQ=="]}}}}}')
    ],
    "decode_raw": [Call(["abcd", "efgh"], I32), Call("ab", U8)],
    "serialize_tensor": [Call(X), Call([1, 2]), Call(1.5), Call(WORDS)],
    **each("serialize_sparse serialize_many_sparse", Call(SPARSE)),
}

CALLS = STRINGS | FORMATS
