"""Opens a SavedModel, fine-tunes it with Optax, and writes an int8 .tflite, with no TensorFlow.

The model has learned upright digits. Here it learns to read them in a mirror.
"""

import argparse
import sys
from pathlib import Path

import jax
import numpy as np
from int8_to_litert import run_in_litert, train
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from jaxops import lite, saved_model


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model",
        type=Path,
        default=Path(__file__).with_name("digits_model"),
        help="a SavedModel from images of 8 x 8 x 1 to 10 logits",
    )
    parser.add_argument(
        "--output", type=Path, default=Path("mirrored"), help="a folder for the two new models"
    )
    parser.add_argument("--steps", type=int, default=300)
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be positive")
    return options


def main() -> None:
    options, digits = parse_arguments(), load_digits()
    images = (digits.images[:, :, ::-1, None] / 16).astype(np.float32)
    seen, unseen, known, expected = train_test_split(images, digits.target, random_state=0)
    model = saved_model.load(options.model)
    print(model, end="\n\n")

    def network(params: dict[str, jax.Array], images: jax.Array) -> jax.Array:
        [logits] = model.apply(params, images).values()
        return logits

    def report(name: str, logits: np.ndarray) -> None:
        print(f"{name} test accuracy {np.mean(logits.argmax(1) == expected):.3f}")

    report("loaded", jax.jit(network)(model.params, unseen))
    params = train(network, model.params, (seen, known), 0.01, options.steps)
    report("tuned", jax.jit(network)(params, unseen))
    model.save(options.output / "saved_model", params)

    small = lite.convert(lambda x: network(params, x), seen[:1]).quantized([seen])
    small.save(path := options.output / "int8.tflite")
    report("int8", logits := run_in_litert(path, unseen, "xnnpack"))
    different = np.count_nonzero(logits != np.asarray(small(unseen)))
    print(f"wrote {options.output}; logits that differ from JAX's: {different} of {logits.size}")
    sys.exit(1 if different else 0)


if __name__ == "__main__":
    try:
        main()
    except (OSError, TypeError, ValueError) as error:
        sys.exit(str(error))
