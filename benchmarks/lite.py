"""Loaded int8 models beside LiteRT's interpreter, and int8 training beside float training.

The networks have the layers of MLPerf Tiny's keyword spotter and ResNet, with random weights.
"""

import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from benchmarks.harness import Side, installed, jitted
from jaxops import lite

BATCH = 256
HIDDEN, SIGNED = lite.QuantizationParams(0.03, -128), lite.QuantizationParams(0.05, 3)


class InFloat:
    """Layers that take their weights from `params` in turn, or add new ones to it."""

    def __init__(self, params: list[Any]) -> None:
        self._params, self._used = params, 0

    def next(self, *shape: int, outputs: int) -> Any:
        if self._used == len(self._params):
            rng = np.random.default_rng(self._used)
            weights = rng.normal(0, (outputs / np.prod(shape)) ** 0.5, shape)
            self._params.append((np.float32(weights), np.float32(rng.normal(0, 0.1, outputs))))
        self._used += 1
        return self._params[self._used - 1]

    def start(self, x: Any) -> Any:
        return x

    def conv(
        self, x: Any, outputs: int, size: tuple[int, int], stride: int = 1, relu: bool = True
    ) -> Any:
        weights, bias = self.next(outputs, *size, x.shape[3], outputs=outputs)
        numbers = ("NHWC", "HWIO", "NHWC")
        weights = weights.transpose(1, 2, 3, 0)
        x = lax.conv_general_dilated(x, weights, (stride, stride), "SAME", None, None, numbers)
        return jax.nn.relu(x + bias) if relu else x + bias

    def depthwise(self, x: Any) -> Any:
        """As shifted products, which are several times faster than XLA's grouped convolution."""
        (weights, bias), (_, rows, columns, _) = (
            self.next(1, 3, 3, x.shape[3], outputs=x.shape[3]),
            x.shape,
        )
        x = lax.optimization_barrier(jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]))
        taps = (x[:, i : i + rows, j : j + columns] * weights[0, i, j] for i, j in np.ndindex(3, 3))
        return jax.nn.relu(sum(taps, bias))

    def add(self, a: Any, b: Any) -> Any:
        return jax.nn.relu(a + b)

    def head(self, x: Any, classes: int) -> Any:
        weights, bias = self.next(classes, x.shape[3], outputs=classes)
        return jax.nn.softmax(x.mean((1, 2)) @ weights.T + bias)


class Convertible(InFloat):
    def depthwise(self, x: Any) -> Any:
        weights, bias = self.next(1, 3, 3, x.shape[3], outputs=x.shape[3])
        numbers, groups = ("NHWC", "IHWO", "NHWC"), x.shape[3]
        x = lax.conv_general_dilated(x, weights, (1, 1), "SAME", None, None, numbers, groups)
        return jax.nn.relu(x + bias)


class InInt8(InFloat):
    def start(self, x: Any) -> Any:
        return lite.QuantizedTensor(x, SIGNED) if x.dtype == np.int8 else lite.quantize(x, SIGNED)

    def conv(
        self, x: Any, outputs: int, size: tuple[int, int], stride: int = 1, relu: bool = True
    ) -> Any:
        params = self.next(outputs, *size, x.shape[3], outputs=outputs)
        output, activation = (HIDDEN, "relu") if relu else (SIGNED, None)
        return lite.conv_2d(x, *params, output, strides=stride, activation=activation)

    def depthwise(self, x: Any) -> Any:
        params = self.next(1, 3, 3, x.shape[3], outputs=x.shape[3])
        return lite.depthwise_conv_2d(x, *params, HIDDEN, activation="relu")

    def add(self, a: Any, b: Any) -> Any:
        return lite.add(a, b, HIDDEN, activation="relu")

    def head(self, x: Any, classes: int) -> Any:
        x = lite.reshape(lite.average_pool_2d(x, x.shape[1:3]), (-1, x.shape[3]))
        params = self.next(classes, x.shape[1], outputs=classes)
        return lite.softmax(lite.fully_connected(x, *params, SIGNED))


def keyword_spotter(layers: InFloat, x: Any) -> Any:
    x = layers.conv(layers.start(x), 64, (10, 4), 2)
    for _ in range(4):
        x = layers.conv(layers.depthwise(x), 64, (1, 1))
    return layers.head(x, 12)


def resnet(layers: InFloat, x: Any) -> Any:
    x = layers.conv(layers.start(x), 16, (3, 3))
    for width, stride in ((16, 1), (32, 2), (64, 2)):
        inner = layers.conv(layers.conv(x, width, (3, 3), stride), width, (3, 3), relu=False)
        x = layers.add(x if stride == 1 else layers.conv(x, width, (1, 1), stride, False), inner)
    return layers.head(x, 10)


Network = Callable[[InFloat, Any], Any]
NETWORKS = {"keyword spotter": (keyword_spotter, (49, 10, 1)), "ResNet": (resnet, (32, 32, 3))}


def looping(data: bytes, x: np.ndarray, threads: int | None) -> Callable[[], np.ndarray]:
    """The interpreter on one example after another."""
    litert = installed("ai_edge_litert.interpreter").Interpreter(
        model_content=data, num_threads=threads
    )
    litert.allocate_tensors()
    start, end = (
        each[0]["index"] for each in (litert.get_input_details(), litert.get_output_details())
    )

    def loop() -> np.ndarray:
        results = []
        for example in x:
            litert.set_tensor(start, example[None])
            litert.invoke()
            results.append(litert.get_tensor(end))
        return np.concatenate(results)

    return loop


def inference(network: Network, shape: tuple[int, ...]) -> Iterator[Side]:
    x = np.random.default_rng(0).integers(-128, 128, (BATCH, *shape), np.int8)
    data = lite.export(functools.partial(network, InInt8([])), x[:1])
    yield (ours := jitted("jaxops", lite.load(data), x))
    for threads in (1, os.cpu_count()):
        loop = looping(data, x, threads)
        if abs(loop().astype(int) - np.asarray(ours.run())).max() > 1:
            raise SystemExit("jaxops and the interpreter differ")
        yield Side(f"interpreter, {threads} thread{'s' * (threads != 1)}", loop, view=lambda _: [])


def training(network: Network, shape: tuple[int, ...]) -> Iterator[Side]:
    x, params = np.random.default_rng(0).standard_normal((BATCH, *shape), np.float32), []
    jax.eval_shape(functools.partial(network, InFloat(params)), x)

    def step(layers: type[InFloat], params: list[Any], x: jax.Array) -> Any:
        def loss(params: list[Any]) -> jax.Array:
            y = network(layers(params), x)
            return -jnp.log((y.dequantize() if layers is InInt8 else y)[:, 0] + 0.01).mean()

        return jax.tree.map(lambda p, g: p - 0.01 * g, params, jax.grad(loss)(params))

    yield jitted("jaxops", functools.partial(step, InInt8), params, x, view=lambda _: [])
    yield jitted("float", functools.partial(step, InFloat), params, x)


def fine_tuning(network: Network, shape: tuple[int, ...]) -> Iterator[Side]:
    """A step of a whole model: in int8, and in the `float32` from which that was made."""
    x, params = np.random.default_rng(0).standard_normal((BATCH, *shape), np.float32), []
    jax.eval_shape(functools.partial(network, InFloat(params)), x)
    real = lite.convert(lambda x: network(Convertible(params), x), x[:1])

    def step(model: lite.Model, params: Any, x: jax.Array) -> Any:
        gradient = jax.grad(lambda params: -jnp.log(model.apply(params, x)[:, 0] + 0.01).mean())
        return jax.tree.map(lambda p, g: p - 0.01 * g, params, gradient(params))

    for name, model in (("jaxops", real.quantized([x])), ("float", real)):
        yield jitted(name, functools.partial(step, model), model.params, x, view=lambda _: [])


def converted_file(network: Network, shape: tuple[int, ...]) -> Iterator[Side]:
    """The interpreter on the int8 file that each converter makes of one JAX function."""
    x, params = np.random.default_rng(0).standard_normal((BATCH, *shape), np.float32), []
    jax.eval_shape(functools.partial(network, InFloat(params)), x)

    def function(x: Any) -> Any:
        return network(Convertible(params), x)

    def side(name: str, data: bytes) -> Side:
        loop = looping(data, x, threads=1)
        if abs(loop() - function(x)).max() > 0.05:
            raise SystemExit(f"the file of {name} is far from the function")
        return Side(name, loop, view=lambda _: [])

    with tempfile.TemporaryDirectory() as folder:
        lite.convert(function, x[:1]).quantized([x]).save(path := Path(folder) / "model.tflite")
        yield side("jaxops", path.read_bytes())
    tf = installed("tensorflow")
    traced = tf.function(installed("jax.experimental.jax2tf").convert(function), autograph=False)
    concrete = traced.get_concrete_function(tf.TensorSpec(x[:1].shape))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], traced)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([example[None]] for example in x)
    yield side("TensorFlow's converter", converter.convert())


WORKLOADS = {
    f"{name}, {workload.__name__.replace('_', ' ')} on {BATCH}": functools.partial(
        workload, *network
    )
    for workload in (inference, training, fine_tuning, converted_file)
    for name, network in NETWORKS.items()
}
