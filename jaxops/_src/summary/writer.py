"""Logging to TensorBoard, from eager and from compiled code."""

from __future__ import annotations

import functools
import os
import time
import warnings
import weakref
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, host, lifetime, static, strings
from jaxops._src.base.callback import call_on_host
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import is_tracing
from jaxops._src.base.wide import Wide
from jaxops._src.summary import arguments, entries, media, protos
from jaxops._src.summary.event_file import EventFile, PendingEvent
from jaxops._src.summary.histogram import Histogram
from jaxops._src.summary.steps import Step, checked_step, may_be_due


class SummaryWriter:
    """Writes a new TensorBoard event file in `logdir`, which is created if need be.

    Its methods work eagerly and under JAX's transformations. Each takes a static `tag`, a `value`,
    an integer `step`, and `every`, which skips the steps that are no multiple of it. The file is
    closed by `close`, when nothing refers to the writer any more, or when the process ends.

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

    @op(kind="host", effect=True)
    def __init__(self, logdir: str | os.PathLike[str]) -> None:
        if "://" in os.fspath(logdir):
            raise ValueError(f"logdir must be a local folder, got {logdir!r}")
        self._open(Path(logdir).expanduser().absolute())
        self._tags_warned_of: set[str] = set()

    @op(kind="host")
    def scalar(self, tag: str, value: Any, step: Step, *, every: int = 1) -> None:
        """Logs a number, or a pytree of numbers whose paths extend the tag, as `float32`."""
        tags, leaves = arguments.tagged_leaves(tag, value, arguments.is_compound)
        leaves = list(map(arguments.logged_numbers, leaves, tags))
        for leaf_tag, leaf in zip(tags, leaves, strict=True):
            if leaf.size != 1:
                raise ValueError(
                    f"the value of {leaf_tag!r} must be a scalar, got shape {leaf.shape}"
                )

        def encode(numbers: np.ndarray) -> Iterable[Any]:
            return map(protos.scalar_value, tags, numbers.tolist())

        self._log(step, every, lambda: arguments.stacked(leaves), encode)

    @op(kind="host")
    def histogram(self, tag: str, value: Any, step: Step, *, every: int = 1) -> None:
        """Logs the distribution of an array, or of each array in a pytree.

        JAX arrays are bucketed on their device. NaN and infinities are left out, with one warning
        for each tag. A `SparseTensor` counts by its entries and a `Padded` by its real rows.
        """
        tags, leaves = arguments.tagged_leaves(tag, value, arguments.is_one_distribution)
        tags, parts = entries.distributions(tags, leaves)
        self._log(
            step,
            every,
            lambda: [entries.histogram(*part) for part in parts],
            lambda histograms: map(protos.histogram_value, tags, histograms),
            inspect=functools.partial(self._warn_of_non_finite, tags),
        )

    @op(kind="host")
    def image(self, tag: str, value: TensorLike, step: Step, *, every: int = 1) -> None:
        """Logs an image `(height, width[, channels])`, or each of a batch of rank 4.

        The pixels are scaled as by `image_summary`. A batch has the tags `tag/image/0` and so on.
        """
        array = arguments.logged_array(value, "value", media.PIXEL)
        array = array[..., None] if array.ndim == 2 else array
        tags, images = arguments.numbered_batch(tag, "image", array, array.ndim < 4)
        media.require_images(images.shape, "value")
        self._log(step, every, lambda: images, lambda data: map(protos.image_value, tags, data))

    @op(kind="host")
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

    @op(kind="host")
    def tensor(self, tag: str, value: TensorLike | Wide, step: Step, *, every: int = 1) -> None:
        """Logs a whole array, for `read_events`. TensorBoard has no panel for it.

        `bfloat16`, which TensorBoard cannot read, is stored as `float32`.
        """
        name = arguments.checked_tag(tag)
        array: Tensor | Wide
        if isinstance(value, Wide):
            array = value
        elif not arguments.is_compound(value) and strings.holds_text(value):
            array = host.text(value, "value")
        else:
            array = arguments.logged_array(value, "value", dtypes.ANY)

        def encode(arrived: Any) -> list[Any]:
            data = np.asarray(arrived)
            return [
                protos.tensor_value(name, data.astype("f4") if data.dtype == jnp.bfloat16 else data)
            ]

        self._log(step, every, lambda: array, encode)

    @op(kind="host")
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

    @op(kind="host")
    def write(self, summary_bytes: Any, step: Step) -> None:
        """Logs a serialized `Summary`, such as the summary ops give."""
        data = host.string(summary_bytes, "summary_bytes")
        summary = protos.parsed("Summary", data, "summary_bytes")
        self._log(step, 1, lambda: None, lambda _: summary.value)

    @op(kind="host", effect=True)
    def flush(self) -> None:
        """Waits until all that this thread has logged, also in running calls, is in the file."""
        if not self._file.is_inherited():
            _wait_for_calls(self._file)
            self._file.flush()

    @op(kind="host", effect=True)
    def close(self) -> None:
        """Flushes and closes the file. Leaving the `with` block does this too."""
        if self._file.is_inherited():
            self._file.closed = True
        else:
            _finish(self._file, weakref.ref(self))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{'closed ' * self._file.closed}SummaryWriter of {self._file.path}>"

    def _open(self, folder: Path) -> None:
        self._file = file = EventFile(folder)
        lifetime.finish_with(self, file.stream, functools.partial(_finish, file, weakref.ref(self)))

    def _own_file(self) -> EventFile:
        """A forked child goes on in a file of its own."""
        if self._file.is_inherited():
            self._file.require_usable()
            self._open(self._file.path.parent)
        return self._file

    def _log(
        self,
        step: Any,
        every: Any,
        compute: Callable[[], Any],
        encode: Callable[[Any], Iterable[Any]],
        inspect: Callable[[Any], None] = lambda _: None,
    ) -> None:
        """`compute` runs on the device, `inspect` on the host, `encode` on the file's thread."""
        step, every = checked_step(step), static.integer(every, "every", 1)
        file, traced = self._own_file(), is_tracing()
        file.require_usable()
        file.has_traced_callers |= traced

        def receive(step: Any, data: Any) -> None:
            # Where `vmap` batches the step, `cond` runs its branch for every element.
            if (number := np.asarray(step).item()) % every == 0:
                data = jax.tree.map(np.array, data)  # The caller may reuse its buffers.
                inspect(data)
                self._own_file().put(PendingEvent(time.time(), number, lambda: encode(data)))

        def send() -> None:
            if traced:
                call_on_host(receive, step, compute())
            else:
                receive(step, compute())

        if isinstance(step, int):
            if step % every == 0:
                send()
        elif every == 1:
            send()
        else:
            lax.cond(may_be_due(step, every), send, lambda: None)

    def _warn_of_non_finite(self, tags: list[str], histograms: list[Histogram]) -> None:
        affected = {tag for tag, found in zip(tags, histograms, strict=True) if found.counts[-1]}
        if new := affected - self._tags_warned_of:
            self._tags_warned_of |= new
            message = f"SummaryWriter.histogram: leaving NaN and infinities out of {sorted(new)}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)


def _wait_for_calls(file: EventFile) -> None:
    # Without this test, a forked child could wait for its parent's calls, which never end there.
    if file.has_traced_callers:
        jax.effects_barrier()


def _finish(file: EventFile, writer: weakref.ref[SummaryWriter]) -> None:
    try:
        # A running call keeps its writer alive, so a collected one has nothing to wait for.
        if not file.closed and writer() is not None:
            _wait_for_calls(file)
    finally:
        file.close()
