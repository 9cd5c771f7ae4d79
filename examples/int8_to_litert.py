"""Trains a Flax network on handwritten digits, quantizes it, and checks the file in LiteRT."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flax.linen as nn
import jax
import numpy as np
import optax
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

from jaxops import lite

BATCH = 64
RESOLVERS = {"xnnpack": OpResolverType.AUTO, "reference": OpResolverType.BUILTIN_REF}

Data = tuple[np.ndarray, np.ndarray]


class Network(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        x = nn.relu(nn.Conv(16, (3, 3))(x))
        x = nn.relu(nn.Conv(16, (3, 3), feature_group_count=16)(x))
        x = nn.relu(nn.Conv(32, (3, 3))(nn.max_pool(x, (2, 2), (2, 2))))
        x = nn.avg_pool(x, (2, 2), (2, 2))
        return nn.Dense(10)(x.reshape(len(x), -1))


def train(apply: Callable[..., Any], params: Any, data: Data, rate: float, steps: int) -> Any:
    """The same loop trains the Flax network, and then the quantized model."""
    optimizer = optax.adam(optax.cosine_decay_schedule(rate, steps))

    def loss(params: Any, images: jax.Array, labels: jax.Array) -> jax.Array:
        return optax.softmax_cross_entropy_with_integer_labels(apply(params, images), labels).mean()

    @jax.jit
    def step(params: Any, state: Any, *batch: jax.Array) -> tuple[Any, Any, jax.Array]:
        value, gradients = jax.value_and_grad(loss)(params, *batch)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state, value

    rng, state = np.random.default_rng(0), optimizer.init(params)
    with trange(steps, desc="training", unit="step") as progress:
        for _ in progress:
            chosen = rng.choice(len(data[0]), BATCH, replace=False)
            params, state, value = step(params, state, *(part[chosen] for part in data))
            progress.set_postfix(loss=f"{value:.3f}", refresh=False)
    return params


def run_in_litert(path: Path, images: np.ndarray, runtime: str) -> np.ndarray:
    interpreter = Interpreter(str(path), experimental_op_resolver_type=RESOLVERS[runtime])
    run = interpreter.get_signature_runner()
    return np.concatenate([run(input_0=image[None])["output_0"] for image in images])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--output",
        type=Path,
        default=Path("digits.tflite"),
        help="the int8 file; the int4 one goes beside it",
    )
    parser.add_argument("--runtime", choices=RESOLVERS, default="xnnpack")
    parser.add_argument("--steps", type=int, default=600, help="a third as many follow in int4")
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
    network, data = Network(), (seen, known)
    params = jax.jit(network.init)(jax.random.key(options.seed), seen[:1])
    params = train(network.apply, params, data, 0.01, options.steps)

    model = lite.convert(lambda x: network.apply(params, x), seen[:1], runtime=options.runtime)
    int8, int4 = (model.quantized([seen], weights=weights) for weights in ("int8", "int4"))
    int4.params = train(int4.apply, int4.params, data, 0.001, -(-options.steps // 3))
    print(int8, int8.errors(model, unseen), sep="\n\n", end="\n\n")
    print(f"float32 test accuracy {np.mean(model(unseen).argmax(1) == expected):.3f}")

    different = 0
    paths = options.output, options.output.with_stem(f"{options.output.stem}_int4")
    for name, small, path in zip(("int8", "int4"), (int8, int4), paths, strict=True):
        small.save(path)
        logits = run_in_litert(path, unseen, options.runtime)
        different += np.count_nonzero(logits != np.asarray(small.apply(small.params, unseen)))
        accuracy = np.mean(logits.argmax(1) == expected)
        print(f"{name} test accuracy {accuracy:.3f} in LiteRT, from {path}")
    print(f"logits that differ from JAX's: {different} of {2 * logits.size}")
    sys.exit(1 if different else 0)


if __name__ == "__main__":
    main()
