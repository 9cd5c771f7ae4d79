"""For each layer, a seeded draw of odd shapes, scales and options."""

import functools
import math

import numpy as np

from jaxops import lite


class Draw:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def size(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def sizes(self, count, low, high):
        return tuple(self.size(low, high) for _ in range(count))

    def choice(self, *options):
        return options[self.rng.integers(len(options))]

    def scale(self, near=0.05, spread=4):
        """Often a power of two, which makes ties common."""
        scale = near * spread ** self.rng.uniform(-1, 1)
        return self.choice(scale, scale, 2.0 ** round(math.log2(scale)))

    def params(self, near=0.05, spread=4, dtype=np.int8):
        middle = 128 if dtype == np.uint8 else 0
        zero = self.choice(-128, self.size(-60, 60), self.size(-60, 60))
        return lite.QuantizationParams(self.scale(near, spread), middle + zero, dtype)

    def tensor(self, shape, params=None):
        params = params or self.params()
        low, high = params.limits
        return lite.QuantizedTensor(self.rng.integers(low, high + 1, shape), params)

    def activation(self):
        return self.choice(None, None, "relu", "relu6", "relu_n1_to_1")

    def weighted(self, x, shape, axis):
        """Weights, a bias and output params that few results pass."""
        terms, outputs = math.prod(shape) // shape[axis], shape[axis]
        weights = self.rng.normal(0, 0.3, shape).astype(np.float32)
        bias = self.rng.normal(0, 1, outputs).astype(np.float32)
        if self.choice(True, False):
            weights = self.tensor(
                shape, lite.QuantizationParams(self.scale(0.005, 2), narrow_range=True)
            )
            weights = lite.QuantizedTensor(np.maximum(weights.values, -127), weights.params)
            bias = self.choice(None, self.rng.integers(-5000, 5000, outputs, np.int32))
        output = self.params(float(x.params.scale) * terms**0.5 * 0.6, 2)
        return dict(weights=weights, bias=bias, output_params=output, activation=self.activation())

    def image(self, channels):
        return self.tensor((self.size(1, 3), *self.sizes(2, 9, 17), channels))

    def window(self):
        dilations = self.choice(1, 1, self.sizes(2, 1, 2))
        padding = self.choice("SAME", "VALID")
        return dict(strides=self.sizes(2, 1, 3), dilations=dilations, padding=padding)


def fully_connected(draw):
    inputs = draw.choice(1, 7, 64, 701)
    x = draw.tensor((*draw.sizes(draw.size(1, 2), 5, 20), inputs))
    options = draw.weighted(x, (draw.size(1, 70), inputs), 0)
    return (x,), options | dict(keep_num_dims=draw.choice(False, True))


def conv_2d(draw):
    groups, channels = draw.choice(1, 1, 1, 2), draw.choice(1, 3, 8, 21)
    x = draw.image(groups * channels)
    shape = (groups * draw.choice(1, 5, 16, 32, 37), *draw.sizes(2, 1, 5), channels)
    return (x,), draw.weighted(x, shape, 0) | draw.window()


def depthwise_conv_2d(draw):
    x = draw.image(draw.size(1, 19))
    shape = (1, *draw.sizes(2, 1, 5), x.shape[3] * draw.size(1, 3))
    return (x,), draw.weighted(x, shape, 3) | draw.window()


def _binary(draw, near):
    shape = draw.sizes(draw.size(2, 4), 5, 12)
    other = draw.choice(shape, shape, shape[-1:], (*shape[:-1], 1), (1,))
    inputs = draw.tensor(shape), draw.tensor(other)
    output = draw.params(near(*(float(x.params.scale) for x in inputs)), 2)
    return draw.choice(inputs, inputs[::-1]), dict(
        output_params=output, activation=draw.activation()
    )


add = sub = functools.partial(_binary, near=lambda a, b: a + b)
mul = functools.partial(_binary, near=lambda a, b: 100 * a * b)


def average_pool_2d(draw):
    options = dict(filter_size=draw.sizes(2, 1, 6), strides=draw.sizes(2, 1, 3))
    options |= dict(padding=draw.choice("SAME", "VALID"), activation=draw.activation())
    return (draw.image(draw.size(1, 19)),), options


max_pool_2d = average_pool_2d


def mean(draw):
    x = draw.tensor((draw.size(1, 9), *draw.sizes(2, 1, 8), draw.size(20, 60)))
    output = draw.choice(x.params, draw.params(float(x.params.scale) / 2, 2))
    axis = draw.choice((1, 2), (1, 2), 1, -1, (0, 2))
    return (x,), dict(axis=axis, output_params=output, keep_dims=draw.choice(False, True))


def quantize(draw):
    output = draw.params(dtype=draw.choice(np.int8, np.int8, np.uint8))
    halves = draw.rng.integers(-600, 600, (40, 50)) / 2 * output.scale
    x = draw.choice(
        halves.astype(np.float32),
        draw.tensor((40, 50)),
        draw.tensor((40, 50), draw.params(dtype=np.uint8)),
    )
    return (x,), dict(output_params=output)


def dequantize(draw):
    return (draw.tensor((20, 50), draw.params(dtype=draw.choice(np.int8, np.uint8))),), {}


def softmax(draw):
    x = draw.tensor((300, draw.choice(2, 3, 10, 100)), draw.params(0.05, 10))
    return (x,), dict(beta=draw.choice(1.0, 1.0, 0.3, 2.5))


def logistic(draw):
    return (lite.QuantizedTensor(np.arange(-128, 128)[None], draw.params(0.04, 20)),), {}


tanh = logistic


def reshape(draw):
    return (draw.tensor((2, 3, 10)),), dict(shape=draw.choice((-1,), (5, -1, 2), (6, 10)))


def transpose(draw):
    x = draw.tensor(draw.sizes(draw.size(2, 4), 1, 6))
    return (x,), dict(perm=draw.rng.permutation(x.ndim).tolist())


def pad(draw):
    x = draw.tensor(draw.sizes(draw.size(1, 4), 1, 6))
    return (x,), dict(paddings=[draw.sizes(2, 0, 2) for _ in x.shape])


def strided_slice(draw):
    options = draw.choice(
        dict(begin=[1, 0, -2], end=[4, 9, 0], strides=[2, 1, -1]),
        dict(begin=[0, 3], end=[0, 0], strides=[-1, -2], begin_mask=1, end_mask=3),
        dict(begin=[0, 2], end=[0, 3], ellipsis_mask=1, shrink_axis_mask=2),
        dict(begin=[1, 0, 1], end=[3, 0, -1], new_axis_mask=2),
    )
    return (draw.tensor((5, 6, 7)),), options


def concatenation(draw):
    first = draw.tensor((3, 4, 20))
    second = draw.tensor((3, 7, 20), draw.choice(first.params, draw.params()))
    return (first, second), dict(
        axis=draw.choice(1, -2), output_params=draw.choice(None, draw.params())
    )


WITHOUT_RUNTIME = (dequantize, reshape, transpose, pad, strided_slice)
LAYERS = [
    name for name in lite.__all__ if name.islower() and name not in ("load", "convert", "export")
]


def drawn(name, seed):
    """The layer as a function of its inputs and a runtime, and the inputs."""
    case = globals()[name]
    inputs, options = case(Draw([seed, *name.encode()]))

    def layer(*inputs, runtime="xnnpack"):
        chosen = {} if case in WITHOUT_RUNTIME else {"runtime": runtime}
        return getattr(lite, name)(
            *[inputs] if name == "concatenation" else inputs, **options, **chosen
        )

    layer.options = options
    return layer, inputs
