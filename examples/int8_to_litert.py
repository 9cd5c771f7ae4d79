"""Trains an int8 network on handwritten digits, exports it, and checks it in LiteRT."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

from jaxops import lite

BATCH = 64
LEARNING_RATE = 0.01
SHAPES = {
    "first": (16, 3, 3, 1),
    "depthwise": (1, 3, 3, 16),
    "second": (32, 3, 3, 16),
    "last": (10, 128),
}
PIXELS = lite.QuantizationParams.from_range(0.0, 1.0)
RESOLVERS = {"xnnpack": OpResolverType.AUTO, "reference": OpResolverType.BUILTIN_REF}

Params = dict[str, dict[str, jax.Array]]


def network(params: Params, images: jax.Array, runtime: str) -> lite.QuantizedTensor:
    def layer(function: Callable[..., Any], name: str, x: Any, **options: Any) -> Any:
        weights, bias, log_scale = (params[name][key] for key in ("weights", "bias", "log_scale"))
        # A ReLU's output is never negative, so its zero is the lowest integer.
        output = lite.QuantizationParams(jnp.exp(log_scale), -128 if options else 0)
        return function(x, weights, bias, output, runtime=runtime, **options)

    x = lite.quantize(images, PIXELS, runtime=runtime)
    x = layer(lite.conv_2d, "first", x, activation="relu")
    x = layer(lite.depthwise_conv_2d, "depthwise", x, activation="relu")
    x = lite.max_pool_2d(x, 2, runtime=runtime)
    x = layer(lite.conv_2d, "second", x, activation="relu")
    x = lite.average_pool_2d(x, 2, runtime=runtime)
    return layer(lite.fully_connected, "last", lite.reshape(x, (-1, 128)))


def initial_params(rng: np.random.Generator) -> Params:
    params = {}
    for name, shape in SHAPES.items():
        outputs = shape[3] if name == "depthwise" else shape[0]
        params[name] = {
            "weights": rng.normal(0, (2 * outputs / np.prod(shape)) ** 0.5, shape),
            "bias": np.zeros(outputs),
            "log_scale": np.log(0.1 if name == "last" else 0.02),
        }
    return jax.tree.map(jnp.float32, params)


def train(images: np.ndarray, labels: np.ndarray, options: argparse.Namespace) -> Params:
    rng = np.random.default_rng(options.seed)
    optimizer = optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, options.steps))

    def loss(params: Params, images: jax.Array, labels: jax.Array) -> jax.Array:
        logits = network(params, images, options.runtime).dequantize()
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def step(params: Params, state: Any, *batch: jax.Array) -> tuple[Params, Any, jax.Array]:
        value, gradients = jax.value_and_grad(loss)(params, *batch)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state, value

    params = initial_params(rng)
    state = optimizer.init(params)
    with trange(options.steps, desc="training", unit="step") as progress:
        for _ in progress:
            chosen = rng.choice(len(images), BATCH, replace=False)
            params, state, value = step(params, state, images[chosen], labels[chosen])
            progress.set_postfix(loss=f"{value:.3f}", refresh=False)
    return params


def run_in_litert(path: Path, images: np.ndarray, runtime: str) -> np.ndarray:
    interpreter = Interpreter(str(path), experimental_op_resolver_type=RESOLVERS[runtime])
    run = interpreter.get_signature_runner()
    return np.concatenate([run(input_0=image[None])["output_0"] for image in images])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("digits.tflite"), help="the model file")
    parser.add_argument("--runtime", choices=RESOLVERS, default="xnnpack")
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.steps < 1 or options.seed < 0:
        parser.error("--steps must be positive, and --seed not negative")
    if options.output.is_dir() or not options.output.parent.is_dir():
        parser.error(f"--output must be a file in a folder that exists, got {options.output}")
    return options


def main() -> None:
    options, digits = parse_arguments(), load_digits()
    images = (digits.images[..., None] / 16).astype(np.float32)
    seen, unseen, known, expected = train_test_split(images, digits.target, random_state=0)
    params = train(seen, known, options)

    def trained(images: jax.Array) -> jax.Array:
        return network(params, images, options.runtime).to_integers()

    lite.export(trained, unseen[:1], path=options.output)
    print(f"{lite.load(options.output)}\nwrote {options.output}")
    ours, theirs = (
        np.asarray(trained(unseen)),
        run_in_litert(options.output, unseen, options.runtime),
    )
    for name, logits in (("JAX", ours), ("LiteRT", theirs)):
        print(f"{name} test accuracy {np.mean(logits.argmax(1) == expected):.3f}")
    different = np.count_nonzero(ours != theirs)
    print(f"logits that differ: {different} of {ours.size}")
    sys.exit(1 if different else 0)


if __name__ == "__main__":
    main()
