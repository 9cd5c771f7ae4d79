import numpy as np

from tests.table.entry import NO_TENSORFLOW_GRADIENT, Entry, Refusal, without_tensorflow_gradient

SUFFIXES = {1: "", 2: "2D", 3: "3D"}
COMPLEX128 = np.dtype(np.complex128)


def complex_transform(name, rank):
    shape = (2, 2, 3, 4)[-rank - 1 :]
    entry = Entry(
        name,
        lambda d: dict(input=d.normal(*shape, dtype=np.complex64)),
        empty=dict(input=np.zeros((*shape[:-1], 0), np.complex64)),
        variants=[lambda d: dict(input=d.normal(*(3,) * rank, dtype=np.complex128))],
        refused=[
            Refusal(lambda d: dict(input=d.normal(*shape)), "input must be of a complex type"),
            Refusal(dict(input=np.ones((2,) * (rank - 1), np.complex64)), f"rank {rank} or more"),
        ],
    )

    def modern(tf, input):
        return getattr(tf.raw_ops, name)(input=input)

    return [entry, entry.of_version(f"Batch{name}", reference=modern, variants=())]


def length_refusals(rank):
    return [
        Refusal(dict(fft_length=(2,) * (rank + 1)), f"fft_length must have length {rank}"),
        Refusal(dict(fft_length=(-1,) * rank), "fft_length must be at least 0"),
        Refusal(dict(fft_length=(9,) * rank), "input must end in a shape of at least"),
    ]


def real_transform(rank):
    lengths = (2, 3, 4)[-rank:]
    return Entry(
        f"RFFT{SUFFIXES[rank]}",
        lambda d: dict(input=d.normal(2, *lengths), fft_length=lengths),
        empty=lambda d: dict(input=d.normal(0, *lengths)),
        variants=[
            dict(fft_length=(1, 2, 3)[-rank:]),
            lambda d: dict(input=d.normal(*lengths, dtype=np.float64), Tcomplex=COMPLEX128),
        ],
        refused=[
            *length_refusals(rank),
            Refusal(lambda d: dict(input=d.integers(0, 2, *lengths)), "real floating-point type"),
        ],
    )


def inverse_real_transform(rank):
    """The samples are not Hermitian."""
    lengths, shape = (2, 3, 4)[-rank:], (2, 3, 3)[-rank:]
    return Entry(
        f"IRFFT{SUFFIXES[rank]}",
        lambda d: dict(input=d.normal(2, *shape, dtype=np.complex64), fft_length=lengths),
        empty=dict(input=np.zeros((0, *shape), np.complex64)),
        variants=[
            dict(fft_length=(1, 2, 2)[-rank:]),
            lambda d: dict(
                input=d.normal(*shape, dtype=COMPLEX128),
                fft_length=(2, 3, 5)[-rank:],
                Treal=np.dtype(np.float64),
            ),
        ],
        refused=[
            *length_refusals(rank),
            Refusal(dict(fft_length=(0,) * rank), "must end in a positive length"),
            Refusal(lambda d: dict(input=d.normal(*shape)), "input must be of a complex type"),
        ],
    )


def over_axes(name, dtype):
    """TensorFlow has these only on a GPU, and without gradients."""

    def in_numpy(tf, input, fft_length, axes):
        return tf.constant(getattr(np.fft, name.lower()[:-1])(input.numpy(), fft_length, axes))

    return Entry(
        name,
        lambda d: dict(input=d.normal(2, 3, 3, dtype=dtype), fft_length=(2, 4), axes=(-1, 1)),
        empty=dict(input=np.zeros((0, 3, 3), dtype)),
        on_host=[
            lambda d: dict(
                input=d.normal(2, 2, 2, 2, dtype=dtype), fft_length=(1, 2, 3, 3), axes=(0, 1, 2, 3)
            )
        ],
        refused=[
            Refusal(dict(fft_length=(2,)), "fft_length must have length 2"),
            Refusal(dict(axes=(2, -1)), "none twice"),
            Refusal(dict(axes=(0, 3)), "axes 3 is out of range"),
        ],
        reference=in_numpy,
        exempt=NO_TENSORFLOW_GRADIENT,
    )


ENTRIES = [
    entry
    for rank, suffix in SUFFIXES.items()
    for entry in [
        *complex_transform(f"FFT{suffix}", rank),
        *complex_transform(f"IFFT{suffix}", rank),
        real_transform(rank),
        inverse_real_transform(rank),
    ]
]
ENTRIES += [over_axes(name, np.complex64) for name in ("FFTND", "IFFTND", "IRFFTND")]
ENTRIES += [over_axes("RFFTND", np.float32)]
ENTRIES = without_tensorflow_gradient(ENTRIES, "RFFT3D", "IRFFT3D")
