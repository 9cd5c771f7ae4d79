"""What the interpreter makes of a converted function, against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxops as ops
from jaxops import lite
from tests.lite.networks import constant as c, operators
from tests.lite.support import assert_agree, interpreter, session

pytestmark = pytest.mark.usefixtures("as_users_have_it")


def convolved(numbers=None, strides=None, padding="SAME", *, shape, **options):
    return lambda x: lax.conv_general_dilated(
        x, c(*shape), strides or (1,) * (x.ndim - 2), padding, dimension_numbers=numbers, **options
    )


def pooled(start, combine, size, strides, padding):
    return lambda x: lax.reduce_window(x, start, combine, size, strides, padding)


def places(x, size):
    return (abs(x) * 100).astype(jnp.int32) % size


@jax.custom_vjp
def clipped_gradient(x):
    return jnp.sin(x)


clipped_gradient.defvjp(lambda x: (jnp.sin(x), None), lambda _, g: (g.clip(-1, 1),))

NHWC = ("NHWC", "HWIO", "NHWC")
IMAGE = (2, 6, 7, 4)

FUNCTIONS = {
    "arithmetic": (
        lambda x: (x**3 - 1 / (x * x + 1) + abs(x) ** 1.5 + 2.0**x, -x % 0.3, lax.rem(x, 0.3)),
        (3, 4),
    ),
    "curves": (
        lambda x: [
            f(x) for f in (jnp.tan, jnp.expm1, jnp.exp2, jnp.cos, jnp.floor, jnp.ceil, jnp.sign)
        ],
        (3, 4),
    ),
    "roundings": (
        lambda x: (jnp.round(3 * x), lax.round(3 * x), jnp.log1p(x * x), jnp.arctan2(x, x.T)),
        (4, 4),
    ),
    "logic": (
        lambda x: (
            (x > 0) & ~(x >= 0.3) | (x == x.T),
            (x < 0) ^ (x <= 0.1),
            jnp.isfinite(1 / jnp.round(x)),
        ),
        (4, 4),
    ),
    "integers": (
        lambda x: (
            places(x, 50) // 7 - (places(x, 9) << 2),
            (places(x, 50) >> 1) ^ 5,
            -places(x, 5),
        ),
        (3, 4),
    ),
    "selection": (
        lambda x: (
            lax.select_n(places(x, 3), x, -x, 2 * x),
            lax.clamp(-0.2, x, x.T + 1),
            jnp.nan_to_num(x),
        ),
        (4, 4),
    ),
    "16-bit floats": (lambda x: (jnp.round(x * 8).astype(jnp.bfloat16) * 2).astype("f"), (3, 4)),
    "broadcasts": (
        lambda x: (
            x[:, None, :, 0] * x[0, None, :, :1] + x[1].T[:2, None],
            jnp.broadcast_to(x[0] + 1, (5, 3, 4)).sum(0),
        ),
        (2, 3, 4),
    ),
    "moves": (
        lambda x: (
            x.T[::-1, 1:, ::2].reshape(-1, 2),
            jnp.tile(x, (2, 1, 2)),
            jnp.roll(x.mT, 1, 1),
            jnp.repeat(x, 2, 1),
        ),
        (3, 3, 4),
    ),
    "joins": (
        lambda x: (
            jnp.stack([x.T, 2 * x.T], 1),
            jnp.concatenate([c(1, 3), x.T]),
            *jnp.split(x.T, [1]),
            *jnp.unstack(x),
        ),
        (3, 4),
    ),
    "pads": (
        lambda x: (
            lax.pad(x.T, 2.0, [(1, -1, 2), (0, 2, 0)]),
            jnp.pad(x, 2, "reflect"),
            jnp.pad(x[None], 1),
            jnp.pad(x, 1, "edge"),
        ),
        (3, 4),
    ),
    "outputs": (lambda x: (x, y := x + 1, y, jnp.arange(3)), (3,)),
    "reductions": (
        lambda x: (
            x.mT.sum(1),
            x.prod((0, 2)),
            x.min(),
            (x > 0).any(1),
            (x > -1).all(),
            x.std(-1),
            x.T.cumsum(1),
        ),
        (2, 3, 4),
    ),
    "rankings": (lambda x: (x.T.argmax(0), x.argmin(1), *lax.top_k(x.mT, 2)), (2, 3, 4)),
    "dense": (
        lambda x: (
            x @ c(4, 5),
            c(5, 3) @ x,
            jnp.einsum("abc,cdbe->eda", x, c(4, 2, 3, 2)) + c(2, 2, 1),
            x[0, 0] @ c(4),
        ),
        (2, 3, 4),
    ),
    "products": (
        lambda x: (
            x @ x.mT,
            x.mT @ x,
            jnp.einsum("abc,adc->cdba", x, x),
            jnp.outer(x[0, 0], x[1, 1]),
            x @ c(2, 4, 2),
            x[0] @ x[1].T,
        ),
        (2, 3, 4),
    ),
    "1-D convolution": (
        convolved(None, (2,), [(2, -1)], shape=(6, 2, 3), feature_group_count=2),
        (2, 4, 9),
    ),
    "dilated convolution": (
        convolved(NHWC, (2, 1), shape=(3, 2, 4, 5), rhs_dilation=(2, 3)),
        IMAGE,
    ),
    "depthwise convolution": (
        convolved(("CHWN", "WHOI", "WCNH"), shape=(3, 2, 4, 1), feature_group_count=2),
        IMAGE,
    ),
    "3-D convolution": (convolved(None, (1, 2, 1), shape=(3, 2, 2, 3, 2)), (1, 2, 4, 5, 4)),
    "transposed convolutions": (
        lambda x: [
            lax.conv_transpose(x, c(n, 2, 4, 3), (2, 3), padding)
            for n in (1, 3, 4)
            for padding in ("SAME", "VALID")
        ],
        IMAGE,
    ),
    "grouped transposed convolution": (
        convolved(
            NHWC,
            None,
            [(1, 2), (0, 1)],
            shape=(3, 3, 2, 4),
            lhs_dilation=(2, 2),
            feature_group_count=2,
        ),
        IMAGE,
    ),
    "computed filters": (lambda x: lax.conv(x, x[:, :, :2, :3], (1, 1), "VALID"), IMAGE),
    "max pool": (
        pooled(-np.inf, lax.max, (1, 1, 3, 2), (1, 1, 2, 1), [(0, 0), (0, 0), (1, 1), (1, 0)]),
        IMAGE,
    ),
    "min pool": (pooled(np.inf, lax.min, (1, 3, 1), (1, 2, 1), "SAME"), (2, 8, 3)),
    "sum pool": (pooled(0.0, lax.add, (1, 3, 3, 1), (1, 2, 2, 1), "SAME"), IMAGE),
    "3-D pool": (pooled(0.0, lax.add, (1, 2, 2, 2, 1), (1, 2, 1, 2, 1), "VALID"), (1, 4, 3, 4, 2)),
    "resizes": (
        lambda x: [
            jax.image.resize(x, (2, *size, 4), method)
            for size in ((13, 14), (3, 7))
            for method in ("bilinear", "nearest", "cubic")
        ],
        IMAGE,
    ),
    "gathers": (
        lambda x: (
            jnp.asarray(c(9, 2))[places(x, 9) - 4],
            x.T[:, places(x[0], 3)],
            x[places(x, 3), places(x, 4)],
            jnp.take(x, places(x, 9), 1, mode="clip"),
        ),
        (3, 4),
    ),
    "along an axis": (
        lambda x: (
            jnp.take_along_axis(x, places(x[:, :2], 4), 1),
            x[np.array([2, 0]), 1:3],
            jnp.diag(x),
            x.at[1, ::2].set(x[0, :2]),
        ),
        (3, 4),
    ),
    "dynamic slices": (
        lambda x: (
            lax.dynamic_slice(x, (places(x[0, 0], 9), 1), (2, 2)),
            lax.dynamic_update_slice(x, -x[:1], (places(x[0, 1], 3), 0)),
        ),
        (3, 4),
    ),
    "spectra": (lambda x: (abs(jnp.fft.rfft(x)), jnp.fft.rfft2(x).imag), (4, 8)),
    "scan": (
        lambda x: lax.scan(
            lambda h, row: (jnp.tanh(h @ c(3, 3) + row[0] * x[0, 0]) * row[1], h.sum()),
            x[:, 0],
            (x.T, c(4, 3)),
            reverse=True,
        ),
        (3, 4),
    ),
    "nested loops": (
        lambda x: lax.fori_loop(
            0, 3, lambda i, y: lax.while_loop(lambda z: z.sum() < 9 * i, lambda z: z + abs(x), y), x
        ),
        (3,),
    ),
    "branches": (
        lambda x: [lax.cond(sign * x[0] > 0, jnp.sin, lambda y: y * x[1], x) for sign in (1, -1)],
        (3,),
    ),
    "switch": (
        lambda x: [
            lax.switch(places(x[n], 4), [jnp.sin, jnp.cos, lambda y: y, jnp.zeros_like], x)
            for n in range(6)
        ],
        (6,),
    ),
    "calls": (
        lambda x: (
            jax.jit(jax.checkpoint(clipped_gradient))(lax.stop_gradient(x))
            + jax.grad(lambda y: (y**3).sum())(x)
        ),
        (3,),
    ),
    "constants": (
        lambda x: x + jax.random.normal(jax.random.key(0), (3,)) + jnp.linalg.inv(c(3, 3))[0],
        (3,),
    ),
    "jaxops": (
        lambda x: (
            ops.divide(x, 3.0),
            ops.nn.conv2d(x, c(2, 2, 2, 4), 1, "SAME"),
            ops.reshape(x, [ops.reduce_prod(ops.shape(x))]),
        ),
        IMAGE,
    ),
}

ACTIVATIONS = {
    **dict.fromkeys(("selu", "celu", "silu", "mish", "softplus", "log_sigmoid", "soft_sign")),
    **dict.fromkeys(("glu", "standardize")),
    **{
        name: [name]
        for name in (
            "relu",
            "relu6",
            "elu",
            "gelu",
            "hard_swish",
            "leaky_relu",
            "softmax",
            "log_softmax",
        )
    },
    "sigmoid": ["logistic"],
    "hard_tanh": ["relu_n1_to_1"],
    "hard_sigmoid": ["add", "mul"],
}

SHORT_FORMS = [
    (lambda x: ops.nn.max_pool(x, [1, 3, 3, 1], [1, 2, 2, 1], "SAME"), ["max_pool_2d"]),
    (lambda x: ops.minimum(ops.maximum(x, c(4)), 2.0), ["maximum", "minimum"]),
    (lambda x: ops.raw_ops.RealDiv(x=x * ops.nn.relu6(x + 3), y=6.0), ["hard_swish"]),
    (lambda x: jax.nn.gelu(x, approximate=False), ["gelu"]),
    (lambda x: x * (1 + lax.erf(x / 2**0.5)) / 2, ["gelu"]),
    (lambda x: jnp.where(x > 0, x, c(4) * x), ["prelu"]),
    (lambda x: jnp.minimum(jax.nn.relu(x), 1e5), ["relu", "minimum"]),
    (
        lambda x: jax.nn.relu6((x @ c(4, 6)).reshape(2, 6, 7, 2, 3) * c(3) + c(2, 1)),
        ["fully_connected", "reshape"],
    ),
    (lambda x: jax.nn.relu((x - c(4)) * c(4) + 1), ["mul", "add"]),
    (lambda x: jax.nn.softmax(x.transpose(0, 3, 1, 2), 1).transpose(0, 2, 3, 1), ["softmax"]),
    (lambda x: jax.nn.softmax(x, 1), ["transpose", "softmax", "transpose"]),
    (lambda x: x.mean((1, 2)), ["mean"]),
    (lambda x: x / jnp.linalg.norm(x, axis=-1, keepdims=True), ["l2_normalization"]),
    (lambda x: x.repeat(2, 1).repeat(3, 2), ["resize_nearest_neighbor"]),
    (
        lambda x: lax.scan(lambda y, w: (y @ w, y.max()), x, c(2, 4, 4), reverse=True),
        ["fully_connected", "reduce_max", "fully_connected", "reduce_max", "pack"],
    ),
    (lambda x: jax.image.resize(x, (2, 12, 21, 4), "bilinear"), ["resize_bilinear"]),
    (lambda x: jax.image.resize(x, (2, 12, 14, 4), "nearest"), ["resize_nearest_neighbor"]),
    (lambda x: lax.conv_transpose(x, c(3, 3, 4, 2), (2, 2), "SAME") + c(2), ["transpose_conv"]),
]


def assert_converts(function, shape, spread=1):
    x = spread * np.random.default_rng(1).normal(size=shape).astype(np.float32)
    data = lite.export(function, x)
    assert_agree(jax.tree.leaves(jax.jit(function)(x)), session("xnnpack", data)(x))
    return data


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_interpreter_computes_the_function(name):
    assert_converts(*FUNCTIONS[name])


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation(name):
    data = assert_converts(getattr(jax.nn, name), (9, 8), spread=4)
    assert operators(data) == ACTIVATIONS[name] or ACTIVATIONS[name] is None


@pytest.mark.parametrize(("function", "expected"), SHORT_FORMS)
def test_a_function_takes_its_short_form(function, expected):
    assert operators(assert_converts(function, IMAGE, spread=4)) == expected


def test_a_row_is_set_at_a_computed_place_unless_that_is_out_of_range():
    def function(x, index):
        return x.at[:, index[0]].set(2 * x[:, 0])

    run = session("xnnpack", lite.export(function, c(2, 3, 4), np.int32([0])))
    for index in np.int32([[1], [-1], [3], [-4]]):
        assert_agree(run(c(2, 3, 4), index), [function(jnp.asarray(c(2, 3, 4)), index)])


def test_with_64_bit_types(x64):
    data = lite.export(
        lambda x, ids: (x * np.pi)[ids].argmax(1), np.zeros((3, 4)), np.zeros(2, int)
    )
    assert (
        session("xnnpack", data)(c(3, 4), np.int32([2, 0]))[0].tolist()
        == c(3, 4)[[2, 0]].argmax(1).tolist()
    )
    assert jax.enable_x64.value == x64


def test_the_keys_of_a_dict_name_the_outputs():
    model = lite.convert(lambda x: {"sum": x.sum(1), "größer": {"than": x > 0}}, c(1, 3))
    assert model.tensors.keys() == {"input_0", "sum", "größer/than"}
    data = lite.export(lambda x: {"sum": x.sum(1), "double": 2 * x}, c(1, 3))
    outputs = interpreter(data, "xnnpack").get_signature_runner()(input_0=c(1, 3))
    assert_agree([outputs["double"], outputs["sum"]], [2 * c(1, 3), c(1, 3).sum(1)])


def test_all_that_cannot_be_converted_is_listed_with_its_line():
    def network(x):
        x = jnp.sort(x)
        x = lax.scan(lambda _, y: (None, lax.erf(y)), None, x)[1]
        return x, x.astype(jnp.uint16) + 1

    with pytest.raises(ValueError, match=r"^convert: LiteRT has no operator for") as caught:
        lite.convert(network, c(3))
    first = network.__code__.co_firstlineno
    lines = [line.strip().split(" at ") for line in str(caught.value).splitlines()[1:]]
    assert [(what, where.split("test_rules.py:")[1].split()[0]) for what, where in lines] == [
        ("`sort`", str(first + 1)),
        ("`erf`", str(first + 2)),
        ("`add`, as ADD from uint16, uint16 to uint16,", str(first + 3)),
    ]
