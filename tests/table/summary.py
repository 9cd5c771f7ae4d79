import jax.numpy as jnp
import numpy as np

from tests.summary.loading import comparable
from tests.table.entry import Entry, Refusal


def _images(*shape, dtype=np.float32, low=-3, **options):
    def sample(d):
        images = (d.rng.uniform(low, 5, shape) * (50 if dtype == np.uint8 else 1)).astype(dtype)
        return dict(tag="a tag/é", tensor=images) | options

    return sample


def _with_bad_pixels(channels):
    def sample(d):
        images = d.normal(3, 6, 5, channels)
        images[0, 1, 2, -1], images[0, 0, 0], images[1], images[2] = np.nan, -np.inf, np.nan, -1e-7
        return dict(tensor=images)

    return sample


def _sounds(*shape, **options):
    return lambda d: (
        dict(tag="a", tensor=d.normal(*shape), sample_rate=np.float32(8000.6)) | options
    )


def _summaries(*tags):
    return lambda _: dict(
        inputs=[np.array(b"\n\x08\n\x01%b\x15\0\0\0@" % tag, object) for tag in tags]
    )


_BAD_TAGS = [
    Refusal(dict(tag=7), "tag must hold strings"),
    Refusal(dict(tag=["a"]), "tag must be a single string"),
]
_SHARED = dict(view=comparable)

ENTRIES = [
    Entry(
        "ScalarSummary",
        lambda d: dict(tags=["a", "b/é"], values=d.normal(2)),
        empty=dict(tags=np.zeros(0, object), values=np.zeros(0)),
        variants=[
            dict(tags="a", values=value) for value in (np.int64(2**40 + 1), np.float64(1e300))
        ],
        refused=[
            Refusal(dict(tags="a"), "do not match values"),
            Refusal(dict(values=[1j, 2]), "real"),
        ],
        **_SHARED,
    ),
    Entry(
        "HistogramSummary",
        lambda d: dict(tag="h", values=d.normal(30, 20)),
        empty=dict(values=np.zeros(0)),
        variants=[
            lambda d: dict(values=d.normal(50, dtype=np.int32)),
            lambda d: dict(values=d.normal(50, dtype=jnp.bfloat16)),
            dict(values=np.array([0, 1e-12, -1e-12, 1e30, -1e100])),
        ],
        refused=[*_BAD_TAGS, Refusal(dict(values=[1, 2, np.nan]), "1 values of 'h' are NaN")],
        **_SHARED,
    ),
    Entry(
        "ImageSummary",
        _images(4, 40, 50, 3),
        reference=lambda tf, **given: tf.function(lambda: tf.raw_ops.ImageSummary(**given))(),
        empty=_images(0, 4, 5, 3),
        variants=[
            *(
                _images(2, 40, 50, channels, dtype=dtype, low=low, max_images=channels)
                for channels, dtype in [(1, np.float32), (3, np.float16), (4, np.float64)]
                for low in (0, -9)
            ),
            _images(2, 4, 5, 4, dtype=np.uint8, low=0),
            *map(_with_bad_pixels, (1, 3, 4)),
        ],
        refused=[
            *_BAD_TAGS,
            Refusal(_images(2, 4, 5, 2), "with 1, 3 or 4 channels"),
            Refusal(_images(2, 0, 5, 3), "with pixels"),
            Refusal(_images(2, 4, 5, 3, dtype=np.int32), "uint8, bool or a real floating"),
            Refusal(dict(max_images=0), "max_images must be at least 1"),
            Refusal(dict(bad_color=(1, 2)), "a level up to 255 for each channel"),
        ],
        **_SHARED,
    ),
    Entry(
        "AudioSummaryV2",
        _sounds(4, 500),
        empty=_sounds(0, 5),
        variants=[
            _sounds(2, 50, 3, max_outputs=1),
            dict(tensor=np.float32([[0.5, 1.5, -0.5, -2.5, np.inf, -np.inf]]) / 2**15),
        ],
        refused=[
            *_BAD_TAGS,
            Refusal(_sounds(5), "must be sounds of shape"),
            Refusal(dict(sample_rate=0), "sample_rate must be positive"),
            Refusal(dict(max_outputs=0), "max_outputs must be at least 1"),
        ],
        **_SHARED,
    ),
    Entry(
        "TensorSummaryV2",
        lambda d: dict(
            tag="t", tensor=d.normal(2, 3), serialized_summary_metadata=b"\n\x03\n\x01p"
        ),
        empty=dict(tensor=np.zeros((0, 2)), serialized_summary_metadata=b""),
        variants=[
            lambda d, dtype=dtype: dict(tensor=d.values(4, dtype))
            for dtype in (object, bool, np.int64, jnp.bfloat16, np.complex64)
        ],
        refused=[
            *_BAD_TAGS,
            Refusal(dict(serialized_summary_metadata=b"\xff"), "is no serialized"),
        ],
        **_SHARED,
    ),
    Entry(
        "MergeSummary",
        _summaries(b"b", b"a"),
        empty=dict(inputs=[np.array(b"", object)]),
        refused=[
            Refusal(_summaries(b"a", b"b", b"a"), "the tag 'a' is repeated"),
            Refusal(dict(inputs=[b"junk"]), r"inputs\[0\] is no serialized Summary"),
            Refusal(dict(inputs=b"junk"), "inputs must be a list"),
        ],
        **_SHARED,
    ),
]
