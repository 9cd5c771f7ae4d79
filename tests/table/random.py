import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import jaxops as ops
from tests.table.entry import NO_TENSORFLOW_GRADIENT, Entry, Refusal

f32, i32 = np.float32, np.int32
HALF, BFLOAT = np.dtype(np.float16), np.dtype(jnp.bfloat16)
NO_ROWS = dict(shape=[0, 3])
BAD_SHAPE = Refusal(dict(shape=[-1, 3]), "each entry of shape must be at least 0")
BAD_DTYPE = Refusal(dict(dtype=np.dtype(bool)), "dtype must be")
BAD_BOUNDS = Refusal(dict(maxval=i32(-7)), "minval -7 must be less than maxval -7", by_value=True)
BAD_MOMENTS = [
    Refusal(dict(mean=f32([1, 2])), "expected shapes that broadcast"),
    Refusal(dict(stddev=np.float16(1)), "stddev must be of the result's dtype"),
]
BAD_STREAM = [
    Refusal(dict(alg=2), "alg must be 1 or 3"),
    Refusal(dict(key=np.uint32([1])), "key must be of uint64 or from ops.wide"),
    Refusal(dict(counter=np.uint64([1])), "key and counter must have shapes"),
]
BAD_LOGITS = [
    Refusal(dict(logits=f32([1, 2])), "logits must have rank 2"),
    Refusal(dict(logits=f32([[]])), "at least one class"),
    Refusal(dict(num_samples=-1), "num_samples must be at least 0"),
    Refusal(dict(output_dtype=HALF), "dtype must be int32 or int64"),
]


def _floats(_):
    return dict(shape=[2, 3], dtype=np.dtype(f32))


def _integers(_):
    return dict(shape=[2, 3], minval=i32(-7), maxval=i32(1000))


def _logits(d):
    return dict(logits=d.normal(2, 5), num_samples=3)


def _moments(d):
    return dict(shape=[2, 3], mean=d.normal(3), stddev=d.uniform(1, 2, 2, 1))


def _bounds(d):
    return dict(shape=[2, 3], minval=d.normal(3), maxval=d.uniform(3, 4))


def _in_python(name):
    return lambda tf, **arguments: getattr(tf.random, name)(**arguments)


def _stateless(op, sample, empty=NO_ROWS, refused=(BAD_SHAPE, BAD_DTYPE), **fields):
    return Entry(
        op,
        lambda d: sample(d) | dict(seed=d.integers(-99, 99, 2, dtype=i32)),
        empty,
        [
            Refusal(dict(seed=[1, 2, 3]), r"seed must have shape \(2,\)"),
            Refusal(dict(seed=f32([1, 2])), "seed must be two integers"),
            *refused,
        ],
        **dict(differentiable=False) | fields,
    )


def _with_stream(sample):
    # The lower half of the counter is about to carry into the upper one.
    key, counter = [2**63 + 12345], [2**64 - 1, 2**63 + 5]
    return lambda d: sample(d) | dict(key=np.uint64(key), counter=np.uint64(counter), alg=1)


def _with_version_2(op, sample, **fields):
    entry = _stateless(op, sample, **fields)
    return entry, entry.of_version(f"{op}V2", sample=_with_stream(sample), refused=BAD_STREAM)


def _as_wide(tf, tensor):
    """A 64-bit result as jaxops gives it."""
    if jax.enable_x64.value or tensor.dtype.size < 8:
        return tensor
    return tf.unstack(tf.bitcast(tensor, tf.uint32), axis=1)[::-1]


def _key_and_counter(op):
    def reference(tf, seed):
        result = getattr(tf.raw_ops, op)(seed=seed)
        return result._make(_as_wide(tf, part) for part in result)

    return reference


def _skipped(tf, resource, alg, delta):
    held = tf.Variable(np.asarray(resource))
    value = tf.raw_ops.RngReadAndSkip(resource=held.handle, alg=alg, delta=delta)
    return ops.random.Skipped(_as_wide(tf, held.read_value()), _as_wide(tf, value))


def _keyed(op, sample, empty=NO_ROWS, refused=(BAD_SHAPE, BAD_DTYPE), **fields):
    return Entry(
        op,
        lambda d: sample(d) | dict(key=d.integers(0, 2**32, 2, dtype=np.uint32)),
        empty,
        [
            Refusal(dict(key=0), "key must be a JAX key"),
            Refusal(dict(key=np.zeros((3, 2), np.uint32)), "key must be a single key"),
            *refused,
        ],
        **dict(role="random", differentiable=False) | fields,
    )


def _on_generator(op):
    def reference(tf, **arguments):
        generator = tf.random.Generator.from_seed(1, alg="philox")
        return getattr(tf.raw_ops, op)(resource=generator.state.handle, algorithm=1, **arguments)

    return reference


def _candidates(op, refused=(), **options):
    return _keyed(
        op,
        lambda d: dict(
            true_classes=d.integers(0, 4, 3, 2), num_true=2, num_sampled=4, unique=True, **options
        ),
        dict(true_classes=np.zeros((0, 2), np.int64), unique=False),
        [
            Refusal(
                dict(true_classes=np.full((3, 2), 9)), "class 9 is out of range", by_value=True
            ),
            Refusal(dict(num_true=3), "true_classes must have 3 columns"),
            Refusal(dict(num_sampled=0), "num_sampled must be at least 1"),
            *refused,
        ],
    )


TOO_FEW_CLASSES = [Refusal(dict(num_sampled=8), "cannot sample 8 unique classes out of 7")]
STANDARD_NORMAL = _keyed("RandomStandardNormal", _floats)
POISSON = _keyed(
    "RandomPoissonV2",
    lambda d: dict(shape=[2], rate=d.uniform(0, 900, 3)),
    refused=[BAD_DTYPE, Refusal(dict(rate=f32([1, 2, 1e30])), "does not fit", by_value=True)],
)
KEY_AND_COUNTER = _stateless(
    "StatelessRandomGetKeyCounter",
    lambda _: {},
    dict(seed=i32([0, 0])),
    [],
    reference=_key_and_counter("StatelessRandomGetKeyCounter"),
    exempt=dict(int64="it returns its 64-bit results whole, as Wide"),
)

ENTRIES = [
    *_with_version_2("StatelessRandomUniform", _floats, exact=True),
    *_with_version_2("StatelessRandomNormal", _floats),
    *_with_version_2("StatelessTruncatedNormal", _floats),
    *_with_version_2(
        "StatelessRandomUniformInt",
        _integers,
        refused=[BAD_BOUNDS, Refusal(dict(minval=i32([0])), "must be scalars")],
        on_host=[dict(minval=np.int64(-(2**31)), maxval=np.int64(2**31 - 9))],
    ),
    _stateless(
        "StatelessMultinomial",
        _logits,
        dict(num_samples=0),
        BAD_LOGITS,
        variants=[dict(logits=f32([[np.nan, 0, np.inf, 1, -np.inf], [-np.inf] * 5]))],
    ),
    KEY_AND_COUNTER,
    KEY_AND_COUNTER.of_version(
        "StatelessRandomGetKeyCounterAlg",
        reference=_key_and_counter("StatelessRandomGetKeyCounterAlg"),
    ),
    Entry(
        "StatelessRandomGetAlg",
        lambda _: {},
        {},
        [Refusal(dict(seed=[1, 2]), "unknown arguments")],
        role="constant",
    ),
    Entry(
        "StatelessShuffle",
        _with_stream(lambda d: dict(value=d.normal(7, 2))),
        lambda d: dict(value=d.normal(0, 2)),
        BAD_STREAM,
        on_host=[dict(value=i32(3)), lambda d: dict(value=d.values(7, object))],
        exempt=NO_TENSORFLOW_GRADIENT,
    ),
    Entry(
        "RngReadAndSkip",
        lambda d: dict(
            resource=ops.wide(d.integers(-99, 0, 3)), alg=1, delta=d.integers(1, 9, dtype=np.uint64)
        ),
        dict(delta=np.uint64(0)),
        [
            BAD_STREAM[0],
            Refusal(dict(resource=[1, 2]), r"must have shapes \(3,\) and \(\)"),
        ],
        on_host=[dict(resource=np.int64([2**63 - 1, -1, 7]), delta=np.uint64(2**60 + 2**40))],
        reference=_skipped,
        differentiable=False,
        exempt=dict(int64="it returns its 64-bit results whole, as Wide"),
    ),
    _stateless(
        ops.random.stateless_uniform,
        _bounds,
        variants=[dict(minval=None, maxval=None, dtype=np.dtype(np.uint32))],
        refused=[Refusal(dict(maxval=None, dtype=i32), "integers need both minval and maxval")],
        reference=_in_python("stateless_uniform"),
        exact=True,
    ),
    *(
        dataclasses.replace(entry, is_version=True)
        for entry in _with_version_2(
            "StatelessRandomUniformFullInt",
            lambda _: dict(shape=[2, 3], dtype=np.dtype(i32)),
            refused=[Refusal(dict(dtype=HALF), "dtype must be a 32-bit or 64-bit integer type")],
        )
    ),
    _stateless(
        ops.random.stateless_normal,
        _moments,
        dict(shape=[0, 2, 3]),
        BAD_MOMENTS,
        reference=_in_python("stateless_normal"),
    ),
    _keyed("RandomUniform", _floats, on_host=[dict(dtype=BFLOAT)]),
    _keyed("RandomUniformInt", _integers, dict(shape=[0], maxval=i32(-7)), [BAD_BOUNDS]),
    STANDARD_NORMAL,
    *(
        STANDARD_NORMAL.of_version(op, reference=_on_generator("StatefulStandardNormalV2"))
        for op in ("StatefulStandardNormal", "StatefulStandardNormalV2")
    ),
    _keyed("TruncatedNormal", _floats),
    _keyed(ops.random.uniform, _bounds, reference=_in_python("uniform")),
    _keyed(
        ops.random.normal,
        _moments,
        dict(shape=[0, 2, 3]),
        BAD_MOMENTS,
        reference=_in_python("normal"),
    ),
    _keyed("Multinomial", _logits, lambda d: dict(logits=d.normal(0, 5)), BAD_LOGITS),
    _keyed(
        "RandomShuffle",
        lambda d: dict(value=d.normal(4, 2)),
        lambda d: dict(value=d.normal(0, 2)),
        [],
        on_host=[dict(value=i32(3)), lambda d: dict(value=d.values(3, object))],
        differentiable=True,
    ),
    _keyed(
        "ParameterizedTruncatedNormal",
        lambda d: dict(
            shape=[2, 3], means=d.normal(2), stdevs=f32(2), minvals=f32([-1]), maxvals=f32([1, 3])
        ),
        dict(shape=[2, 0]),
        [
            Refusal(dict(shape=[]), "shape must have at least one entry"),
            Refusal(dict(shape=[3, 2]), r"means must be a scalar or of shape \(3,\)"),
            Refusal(dict(stdevs=f32(0)), "stdevs must be positive", by_value=True),
            Refusal(dict(minvals=f32([1])), "must be less than maxvals", by_value=True),
        ],
    ),
    _keyed("RandomGamma", lambda d: dict(shape=[2], alpha=d.uniform(0, 3, 3)), refused=[BAD_SHAPE]),
    _keyed(
        ops.random.gamma,
        lambda d: dict(shape=[2], alpha=d.uniform(0, 3), beta=d.uniform(1, 2, 3)),
        refused=[BAD_DTYPE, Refusal(dict(alpha=f32([1, 2])), "expected shapes that broadcast")],
        reference=_in_python("gamma"),
    ),
    POISSON,
    POISSON.of_version(
        "RandomPoisson",
        refused=[Refusal(dict(rate=i32(1)), "rate must be of a real floating-point type")],
        reference=lambda tf, shape, rate: tf.random.poisson(shape, rate, rate.dtype),
    ),
    _keyed(
        ops.random.poisson,
        lambda d: dict(shape=[2], lam=d.uniform(0, 9, 3)),
        reference=_in_python("poisson"),
    ),
    _keyed(
        "StatefulRandomBinomial",
        lambda d: dict(shape=[2, 3], counts=f32([1, 20, 9000]), probs=d.uniform(0, 1)),
        refused=[BAD_DTYPE, Refusal(dict(shape=[3, 2]), r"shape must end in \(3,\)")],
        reference=_on_generator("StatefulRandomBinomial"),
    ),
    _candidates("AllCandidateSampler"),
    _candidates("UniformCandidateSampler", TOO_FEW_CLASSES, range_max=7),
    _candidates("LogUniformCandidateSampler", TOO_FEW_CLASSES, range_max=7),
]
