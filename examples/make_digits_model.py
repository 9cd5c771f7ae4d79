"""Trains the Keras network in `digits_model/`. Of the examples, only this needs TensorFlow."""

from pathlib import Path

import keras
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split


def main() -> None:
    keras.utils.set_random_seed(0)
    digits, layers = load_digits(), keras.layers
    seen, _, known, _ = train_test_split(
        digits.images[..., None] / 16, digits.target, random_state=0
    )
    images = keras.Input((8, 8, 1), name="images")
    x = layers.Conv2D(16, 3, padding="same", use_bias=False, name="first")(images)
    x = layers.ReLU()(layers.BatchNormalization(momentum=0.9, name="norm")(x))
    x = layers.Conv2D(16, 3, activation="relu", name="second")(layers.MaxPooling2D()(x))
    logits = layers.Dense(10, name="head")(layers.Dropout(0.1)(layers.Flatten()(x)))
    model = keras.Model(images, {"logits": logits}, name="digits")
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), {"logits": loss})
    model.fit(seen, {"logits": known}, epochs=20, verbose=0)
    fresh = keras.Model(images, {"logits": logits}, name="digits")  # without the optimizer
    fresh.export(str(Path(__file__).with_name("digits_model")))


if __name__ == "__main__":
    main()
