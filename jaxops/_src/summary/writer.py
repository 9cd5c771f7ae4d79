"""Logging to TensorBoard, from eager and from compiled code."""

import atexit
import functools
import os
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, host, static, strings
from jaxops._src.base.callback import call_on_host
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import is_traced, is_tracing
from jaxops._src.summary import arguments, media, protos
from jaxops._src.summary.event_file import EventFile, PendingEvent
from jaxops._src.summary.histogram import Histogram, histogram_of

Step = int | np.integer | Tensor


class SummaryWriter:
    """Writes a new TensorBoard event file in `logdir`, which is created if need be.

    Its methods work eagerly and under JAX's transformations. Each takes a static `tag`, a `value`,
    an integer `step`, and `every`, which skips the steps that are no multiple of it.

    >>> with ops.summary.SummaryWriter(logdir) as writer:
    ...     @jax.jit
    ...     def step(w, i):
    ...         writer.scalar("norm", jnp.linalg.norm(w), i)
    ...         writer.histogram("w", w, i, every=10)
    ...         return 0.9 * w
    ...     w = jnp.ones(3)
    ...     for i in range(20):
    ...         w = step(w, i)
    """

    @op()
    def __init__(self, logdir: str | os.PathLike[str]) -> None:
        if "://" in os.fspath(logdir):
            raise ValueError(f"logdir must be a local folder, got {logdir!r}")
        self._file = EventFile(Path(logdir).expanduser().absolute())
        self._tags_warned_of: set[str] = set()
        atexit.register(self.close)
        is_tracing()  # Its import changes `jit`'s cache keys: a first step would compile twice.

    @op()
    def scalar(self, tag: str, value: Any, step: Step, *, every: int = 1) -> None:
        """Logs a number, or a pytree of numbers whose paths extend the tag, as `float32`."""
        tags, leaves = arguments.tagged_leaves(tag, value)
        for leaf_tag, leaf in zip(tags, leaves, strict=True):
            if leaf.size != 1:
                raise ValueError(
                    f"the value of {leaf_tag!r} must be a scalar, got shape {leaf.shape}"
                )

        def encode(numbers: np.ndarray) -> Iterable[Any]:
            return map(protos.scalar_value, tags, numbers.tolist())

        self._log(step, every, lambda: _stacked(leaves), encode)

    @op()
    def histogram(self, tag: str, value: Any, step: Step, *, every: int = 1) -> None:
        """Logs the distribution of an array, or of each array in a pytree.

        JAX arrays are bucketed on their device. NaN and infinities are left out, with one warning
        for each tag.
        """
        tags, leaves = arguments.tagged_leaves(tag, value, arguments.is_list_of_numbers)
        self._log(
            step,
            every,
            lambda: [histogram_of(leaf) for leaf in leaves],
            lambda histograms: map(protos.histogram_value, tags, histograms),
            inspect=functools.partial(self._warn_of_non_finite, tags),
        )

    @op()
    def image(self, tag: str, value: TensorLike, step: Step, *, every: int = 1) -> None:
        """Logs an image `(height, width[, channels])`, or each of a batch of rank 4.

        The pixels are scaled as by `image_summary`. A batch has the tags `tag/image/0` and so on.
        """
        array = arguments.logged_array(value, "value", media.PIXEL)
        array = array[..., None] if array.ndim == 2 else array
        tags, images = arguments.numbered_batch(tag, "image", array, array.ndim < 4)
        media.require_images(images.shape, "value")
        self._log(step, every, lambda: images, lambda data: map(protos.image_value, tags, data))

    @op()
    def audio(
        self, tag: str, value: TensorLike, step: Step, *, every: int = 1, sample_rate: float = 44100
    ) -> None:
        """Logs a sound `(frames,)`, or each of a batch `(batch, frames[, channels])`.

        The samples lie in [-1, 1]. A batch has the tags `tag/audio/0` and so on.
        """
        array = arguments.logged_array(value, "value", dtypes.FLOAT)
        tags, clips = arguments.numbered_batch(tag, "audio", array, array.ndim < 2)
        rate = static.real(sample_rate, "sample_rate")
        media.require_clips(clips.shape, rate, "value")
        if clips.ndim == 2 and 0 < clips.shape[1] <= 2 < len(clips):
            raise ValueError(f"shape {clips.shape} is a batch; for one sound, pass value[None]")
        encode = functools.partial(protos.audio_value, sample_rate=rate)
        self._log(step, every, lambda: clips, lambda data: map(encode, tags, data))

    @op()
    def tensor(self, tag: str, value: TensorLike, step: Step, *, every: int = 1) -> None:
        """Logs a whole array, for `read_events`. TensorBoard has no panel for it.

        `bfloat16`, which TensorBoard cannot read, is stored as `float32`.
        """
        name, is_text = arguments.checked_tag(tag), strings.holds_text(value)
        array = (
            host.text(value, "value")
            if is_text
            else arguments.logged_array(value, "value", dtypes.ANY)
        )

        def encode(data: np.ndarray) -> list[Any]:
            return [
                protos.tensor_value(name, data.astype("f4") if data.dtype == jnp.bfloat16 else data)
            ]

        self._log(step, every, lambda: array, encode)

    @op()
    def text(self, tag: str, value: Any, step: Step, *, every: int = 1) -> None:
        """Logs a string, or a list or table of them. TensorBoard shows them as Markdown.

        Under a trace the text is fixed when it is traced, and is logged each time the code runs.
        """
        name, table = arguments.checked_tag(tag), host.text(value, "value")
        if table.ndim > 2:
            raise ValueError(f"value must have rank 2 or less, got shape {table.shape}")
        for string in table.flat:
            string.decode()  # TensorBoard shows nothing of a tag that is no UTF-8.
        self._log(step, every, lambda: table, lambda data: [protos.text_value(name, data)])

    @op()
    def write(self, summary_bytes: Any, step: Step) -> None:
        """Logs a serialized `Summary`, such as the summary ops give."""
        data = host.string(summary_bytes, "summary_bytes")
        summary = protos.parsed("Summary", data, "summary_bytes")
        self._log(step, 1, lambda: None, lambda _: summary.value)

    def flush(self) -> None:
        """Waits until all that this thread has logged, also in running calls, is in the file."""
        if not self._file.is_inherited():
            jax.effects_barrier()
            self._file.flush()

    def close(self) -> None:
        """Flushes and closes the file. Leaving the `with` block, or the program, does this too."""
        atexit.unregister(self.close)
        if not (self._file.closed or self._file.is_inherited()):
            try:
                jax.effects_barrier()
            finally:
                self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{'closed ' * self._file.closed}SummaryWriter of {self._file.path}>"

    def _log(
        self,
        step: Any,
        every: Any,
        compute: Callable[[], Any],
        encode: Callable[[Any], Iterable[Any]],
        inspect: Callable[[Any], None] = lambda _: None,
    ) -> None:
        """`compute` runs on the device, `inspect` on the host, `encode` on the file's thread."""
        step, every = arguments.checked_step(step), static.integer(every, "every", 1)
        self._file.require_usable()
        traced = is_tracing()

        def receive(step: Any, data: Any) -> None:
            # Where `vmap` batches the step, `cond` runs its branch for every element.
            if int(step) % every == 0:
                data = jax.tree.map(np.array, data)  # The caller may reuse its buffers.
                inspect(data)
                self._file.put(PendingEvent(time.time(), int(step), lambda: encode(data), traced))

        def send() -> None:
            if traced:
                call_on_host(receive, step, compute())
            else:
                receive(step, compute())

        if is_traced(step) and every > 1:
            lax.cond(step % every == 0, send, lambda: None)
        elif is_traced(step) or step % every == 0:
            send()

    def _warn_of_non_finite(self, tags: list[str], histograms: list[Histogram]) -> None:
        affected = {tag for tag, found in zip(tags, histograms, strict=True) if found.counts[-1]}
        if new := affected - self._tags_warned_of:
            self._tags_warned_of |= new
            message = f"SummaryWriter.histogram: leaving NaN and infinities out of {sorted(new)}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)


def _stacked(scalars: list[Tensor]) -> Any:
    """One array, because each operand of a callback has a cost."""
    with np.errstate(over="ignore"):
        if not is_traced(*scalars):
            return np.array([np.asarray(scalar).item() for scalar in scalars], np.float32)
        return jnp.stack([scalar.reshape(()).astype(np.float32) for scalar in scalars])
