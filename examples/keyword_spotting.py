"""Trains an int8 keyword spotter. One jitted, differentiable function maps samples to logits."""

import argparse
import collections
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from tqdm import tqdm, trange

from jaxops import audio, lite

BATCH = 32
LEARNING_RATE = 0.01
HELD_OUT = 0.2
WINDOW_SECONDS, STRIDE_SECONDS = 0.03, 0.02
BANDS, COEFFICIENTS = 40, 10
FEATURES = lite.QuantizationParams.from_range(-4.0, 4.0)
MELODIES = {"rise": (0, 4, 7), "fall": (7, 4, 0), "peak": (0, 7, 0), "flat": (4, 4, 4)}
"""The default keywords: three notes, in semitones above a random pitch."""

Params = dict[str, dict[str, jax.Array]]


class Recording(NamedTuple):
    name: str
    label: str
    samples: np.ndarray
    rate: int


def recording(name: str, label: str, contents: Any) -> Recording:
    try:
        samples, rate = audio.decode_wav(contents)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if not samples.size:
        raise ValueError(f"{name} has no samples")
    return Recording(name, label, samples.mean(axis=1), int(rate))


def make_tones(rng: np.random.Generator, each: int = 100, rate: int = 8000) -> list[Recording]:
    def tone(notes: tuple[int, ...]) -> np.ndarray:
        semitones = np.repeat(notes, rng.integers(rate // 6, rate // 4, len(notes)))
        phase = 2 * np.pi * np.cumsum(rng.uniform(300, 500) * 2 ** (semitones / 12)) / rate
        sound = rng.uniform(0.1, 0.5) * (np.sin(phase) + np.sin(2 * phase) / 2)
        sound = np.pad(sound, (rng.integers(rate // 4), 0))
        return audio.encode_wav((sound + rng.normal(0, 0.02, len(sound)))[:, None], rate)

    return [recording(word, word, tone(MELODIES[word])) for word in [*MELODIES] * each]


def read_folder(folder: Path) -> list[Recording]:
    """Every file is either read or named. Like Speech Commands, `_name` marks what is no label."""
    files, passed_over = [], []
    for entry in sorted(folder.iterdir()):
        if not entry.is_dir() or entry.name.startswith((".", "_")):
            passed_over.append(f"{entry}, which is no label's folder")
            continue
        found = len(files)
        for path in sorted(entry.rglob("*")):
            if path.suffix.lower() in (".wav", ".wave") and not path.name.startswith("._"):
                files.append((path, entry.name))
            elif path.is_symlink() or not path.is_dir():
                passed_over.append(f"{path}, which is no WAV file")
        if len(files) - found < 2:
            raise ValueError(f"{entry} needs two WAV files or more, so that one can be held out")
    for reason in passed_over:
        print(f"passing over {reason}", file=sys.stderr)
    if len({label for _, label in files}) < 2:
        raise ValueError(f"{folder} needs a sub-folder of WAV files for each of two labels or more")
    progress = tqdm(files, desc="reading", unit="file", delay=1)
    return [recording(str(path), label, path.read_bytes()) for path, label in progress]


def common_rate(recordings: list[Recording]) -> int:
    [(rate, _)] = collections.Counter(each.rate for each in recordings).most_common(1)
    if others := [f"{each.name} has {each.rate} Hz" for each in recordings if each.rate != rate]:
        raise ValueError("\n".join([f"resample these files to the others' {rate} Hz:", *others]))
    if rate < 1000:
        raise ValueError(f"{recordings[0].name} has {rate} Hz, which is too few for speech")
    return rate


def clips_of(recordings: list[Recording], length: int) -> np.ndarray:
    """A short recording is padded with silence, and a long one gives its loudest stretch."""
    clips = np.zeros((len(recordings), length), np.float32)
    for clip, (name, _, samples, _) in zip(clips, recordings, strict=True):
        if len(samples) > length:
            print(f"cutting {name} to its loudest stretch; see --seconds", file=sys.stderr)
            energy = np.cumsum(np.square(np.append([0], samples), dtype=float))
            samples = samples[np.argmax(energy[length:] - energy[:-length]) :][:length]
        clip[: len(samples)] = samples
    return clips


def held_out(recordings: list[Recording], rng: np.random.Generator) -> np.ndarray:
    """A share of each label. Speech Commands' `speaker_nohash_n` files stay together."""
    groups: dict[str, dict[str, list[int]]] = collections.defaultdict(dict)
    for number, each in enumerate(recordings):
        speaker, mark, _ = Path(each.name).name.partition("_nohash_")
        groups[each.label].setdefault(speaker if mark else str(number), []).append(number)
    speakers = sorted({speaker for of_label in groups.values() for speaker in of_label})
    rank = dict(zip(speakers, rng.permutation(len(speakers)), strict=True))
    is_held_out = np.zeros(len(recordings), bool)
    for label, of_label in groups.items():
        if len(of_label) < 2:
            raise ValueError(f"{label} needs two speakers or more, so that one can be held out")
        for speaker in sorted(of_label, key=rank.get)[: max(int(HELD_OUT * len(of_label)), 1)]:
            is_held_out[of_label[speaker]] = True
    return is_held_out


def features(clips: jax.Array, rate: int) -> jax.Array:
    """The ops take channels, and here each clip is one."""
    window, stride = round(WINDOW_SECONDS * rate), round(STRIDE_SECONDS * rate)
    power = audio.audio_spectrogram(clips.T, window, stride, magnitude_squared=True)
    # Without this floor, the silence that pads a clip would dwarf its sound.
    cepstra = audio.mfcc(
        power + 1e-6,
        rate,
        upper_frequency_limit=min(rate / 2, 4000),
        filterbank_channel_count=BANDS,
        dct_coefficient_count=COEFFICIENTS,
    )
    return jax.nn.standardize(cepstra, axis=1, epsilon=1.0)


def network(params: Params, clips: jax.Array, rate: int) -> jax.Array:
    def layer(function: Callable[..., Any], name: str, x: Any, **options: Any) -> Any:
        weights, bias, log_scale = (params[name][key] for key in ("weights", "bias", "log_scale"))
        # A ReLU's output is never negative, so its zero is the lowest integer.
        output = lite.QuantizationParams(jnp.exp(log_scale), -128 if options else 0)
        return function(x, weights, bias, output, **options)

    x = lite.quantize(features(clips, rate)[:, :, None], FEATURES)
    x = layer(lite.conv_2d, "first", x, strides=(2, 1), activation="relu")
    x = layer(lite.conv_2d, "second", x, strides=(2, 1), activation="relu")
    x = lite.reshape(lite.max_pool_2d(x, x.values.shape[1:3]), (len(clips), -1))
    return layer(lite.fully_connected, "last", x).dequantize()


def initial_params(labels: int, rng: np.random.Generator) -> Params:
    shapes = {"first": (32, 5, 1, COEFFICIENTS), "second": (48, 9, 1, 32), "last": (labels, 48)}
    params = {
        name: {
            "weights": rng.normal(0, np.prod(shape[1:]) ** -0.5, shape),
            "bias": np.zeros(shape[0]),
            "log_scale": np.log(0.2 if name == "last" else 0.05),
        }
        for name, shape in shapes.items()
    }
    return jax.tree.map(np.float32, params)


def train(
    clips: np.ndarray, labels: np.ndarray, rate: int, steps: int, rng: np.random.Generator
) -> Params:
    optimizer = optax.adam(optax.cosine_decay_schedule(LEARNING_RATE, steps))

    def loss(params: Params, clips: jax.Array, labels: jax.Array) -> jax.Array:
        logits = network(params, clips, rate)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    @jax.jit
    def step(params: Params, state: Any, *batch: jax.Array) -> tuple[Params, Any, jax.Array]:
        value, gradients = jax.value_and_grad(loss)(params, *batch)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state, value

    params = initial_params(labels.max() + 1, rng)
    state = optimizer.init(params)
    with trange(steps, desc="training", unit="step") as progress:
        for _ in progress:
            chosen = rng.choice(len(clips), BATCH)
            params, state, value = step(params, state, clips[chosen], labels[chosen])
            progress.set_postfix(loss=f"{value:.3f}", refresh=False)
    return params


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, help="a folder of WAV files in a sub-folder for each label"
    )
    parser.add_argument("--seconds", type=float, default=1, help="the length of a clip")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.steps < 1 or options.seed < 0 or not 0.1 <= options.seconds <= 10:
        parser.error("--steps must be positive, --seed not negative, and --seconds from 0.1 to 10")
    rng = np.random.default_rng(options.seed)
    try:
        recordings = read_folder(options.data) if options.data else make_tones(rng)
        rate, is_test = common_rate(recordings), held_out(recordings, rng)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    words, labels = np.unique([each.label for each in recordings], return_inverse=True)
    clips = clips_of(recordings, round(options.seconds * rate))
    print(f"{len(clips)} clips at {rate} Hz, {is_test.sum()} held out: {', '.join(words)}")
    params = train(clips[~is_test], labels[~is_test], rate, options.steps, rng)

    @jax.jit
    def judge(clip: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The likeliest label, and how its logit depends on each sample."""
        logits, backward = jax.vjp(lambda clip: network(params, clip[None], rate)[0], clip)
        return logits.argmax(), backward(jax.nn.one_hot(logits.argmax(), len(words)))[0]

    tests = clips[is_test]
    guesses = np.array([judge(clip)[0] for clip in tests])
    moment = np.argmax(abs(judge(tests[0])[1] * tests[0])) / rate
    print(f"the first held-out clip sounds like {words[guesses[0]]}, most of all at {moment:.2f} s")
    print(f"held-out accuracy {np.mean(guesses == labels[is_test]):.3f}")


if __name__ == "__main__":
    main()
