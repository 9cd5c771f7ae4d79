"""Logging to TensorBoard, from eager and from compiled code."""

from __future__ import annotations

import functools
import os
import time
import warnings
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._src.base import dtypes, files, host, lifetime, static, strings, uploads
from jaxops._src.base.callback import call_on_host
from jaxops._src.base.convert import Tensor, TensorLike
from jaxops._src.base.declaration import op
from jaxops._src.base.tracing import is_tracing
from jaxops._src.base.wide import Wide
from jaxops._src.summary import (
    animation,
    arguments,
    embedding,
    entries,
    hparams,
    media,
    pr_curve,
    protos,
)
from jaxops._src.summary.event_queue import EventQueue, PendingEvent
from jaxops._src.summary.histogram import Histogram
from jaxops._src.summary.steps import Run, Step, checked_run, checked_step, may_be_due


class SummaryWriter:
    """Logs values for TensorBoard, from eager and from compiled code.

    The methods work eagerly and under JAX's transformations, and have no effect on gradients. Most
    take a static `tag` that names the value, the value itself, and an integer `step`, which may be
    traced. They share two options. `every` is a static positive integer, and the method skips each
    step that is not a multiple of it. `run` is a name, or a number that may be traced, and the
    method then logs to the run in the folder `logdir/run`.

    The writer is closed by `close`, when nothing refers to it any more, or when the process ends.

    Args:
        logdir: The folder or URL to write to. It is created if need be.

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
        self._open(files.absolute(os.path.expanduser(host.path(logdir, "logdir"))))
        self._tags_warned_of: set[str] = set()

    @op(kind="host")
    def scalar(self, tag: str, value: Any, step: Step, *, every: int = 1, run: Run = None) -> None:
        """Logs a number, or each number in a pytree, as `float32`.

        Logging leaves gradients alone.

        Args:
            tag: The name under which TensorBoard shows it. It must be static.
            value: A number, or a pytree of numbers. The path of each leaf extends the tag.
            step: The step, an integer.
            every: Logs only the steps that are multiples of this.
            run: The run to log to, as a name or a number.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     writer.scalar("loss", {"train": 0.5, "test": 0.75}, 0)
        >>> [(event.tag, event.value) for event in ops.summary.read_events(logdir)]
        [('loss/test', 0.75), ('loss/train', 0.5)]
        """
        tags, leaves = arguments.tagged_leaves(tag, value, arguments.is_compound)
        leaves = list(map(arguments.logged_numbers, leaves, tags))
        for leaf_tag, leaf in zip(tags, leaves, strict=True):
            if leaf.size != 1:
                raise ValueError(
                    f"the value of {leaf_tag!r} must be a scalar, got shape {leaf.shape}"
                )

        def encode(numbers: np.ndarray) -> Iterable[Any]:
            return map(protos.scalar_value, tags, numbers.tolist())

        self._log(step, every, run, lambda: arguments.stacked(leaves), encode)

    @op(kind="host")
    def histogram(
        self, tag: str, value: Any, step: Step, *, every: int = 1, run: Run = None
    ) -> None:
        """Logs the distribution of an array, or of each array in a pytree.

        JAX arrays are sorted into buckets on their device. NaN and infinities are left out, with
        one warning for each tag. Logging leaves gradients alone.

        Args:
            tag: The name under which TensorBoard shows it. It must be static.
            value: An array of any shape, or a pytree of arrays whose paths extend the tag. Of a
                `SparseTensor` only the entries count, and of a `Padded` only the real rows.
            step: The step, an integer.
            every: Logs only the steps that are multiples of this.
            run: The run to log to, as a name or a number.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     writer.histogram("weights", np.float32([-1, 2, 2]), 0)
        >>> buckets = ops.summary.read_events(logdir)[0].value
        >>> buckets.num, buckets.min, buckets.max
        (3.0, -1.0, 2.0)
        """
        tags, leaves = arguments.tagged_leaves(tag, value, arguments.is_one_distribution)
        tags, parts = entries.distributions(tags, leaves)
        self._log(
            step,
            every,
            run,
            lambda: [entries.histogram(*part) for part in parts],
            lambda histograms: map(protos.histogram_value, tags, histograms),
            inspect=functools.partial(self._warn_of_non_finite, tags),
        )

    @op(kind="host")
    def image(
        self, tag: str, value: TensorLike, step: Step, *, every: int = 1, run: Run = None
    ) -> None:
        """Logs an image, or each image of a batch.

        `uint8` pixels stay as they are. Each float image is scaled to reach 255, with 0 at 128 if
        it has negative values, as in `image_summary`. Logging leaves gradients alone.

        Args:
            tag: The static name. The images of a batch get the tags `tag/image/0` and so on.
            value: An image `(height, width)` or `(height, width, channels)`, or a batch
                `(batch, height, width, channels)`, with 1, 3 or 4 channels.
            step: The step, an integer.
            every: Logs only the steps that are multiples of this.
            run: The run to log to, as a name or a number.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     writer.image("filter", [[-1.0, 0.0, 1.0]], 0)
        >>> ops.summary.read_events(logdir)[0].value.tolist()
        [[[1], [128], [255]]]
        """
        array = arguments.logged_array(value, "value", media.PIXEL)
        array = array[..., None] if array.ndim == 2 else array
        tags, images = arguments.numbered_batch(tag, "image", array, array.ndim < 4)
        media.require_images(images.shape, "value")
        self._log(
            step, every, run, lambda: images, lambda data: map(protos.image_value, tags, data)
        )

    @op(kind="host")
    def figure(self, tag: str, figure: Any, step: Step, *, every: int = 1, run: Run = None) -> None:
        """Logs a Matplotlib figure as an image.

        The figure is drawn during this call, which under a trace is when the code is traced.
        Logging leaves gradients alone.

        Args:
            tag: The name under which TensorBoard shows it. It must be static.
            figure: A Matplotlib `Figure`. It stays open.
            step: The step, an integer.
            every: Logs only the steps that are multiples of this.
            run: The run to log to, as a name or a number.

        >>> from matplotlib.figure import Figure
        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     writer.figure("plot", Figure(figsize=(2, 1), dpi=10), 0)
        >>> ops.summary.read_events(logdir)[0].value.shape
        (10, 20, 4)
        """
        name = arguments.checked_tag(tag)
        if not hasattr(figure, "savefig"):
            raise TypeError(f"figure must be a Matplotlib figure, got {type(figure).__name__}")
        draw = functools.partial(media.figure_pixels, figure)
        self._log(step, every, run, draw, lambda pixels: [protos.image_value(name, pixels)])

    @op(kind="host")
    def video(
        self,
        tag: str,
        frames: TensorLike,
        step: Step,
        *,
        fps: float = 10,
        every: int = 1,
        run: Run = None,
    ) -> None:
        """Logs a sequence of frames as an animated GIF.

        Floats are scaled as by `image`, but with one scale for all the frames. A frame keeps up to
        256 colors. Logging leaves gradients alone.

        Args:
            tag: The name under which TensorBoard shows it. It must be static.
            frames: Shape `(time, height, width, channels)`, with 1, 3 or 4 channels.
            step: The step, an integer.
            fps: The frames per second, from 0.01 to 50.
            every: Logs only the steps that are multiples of this.
            run: The run to log to, as a name or a number.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     writer.video("fade", np.float32([0, 1, 3]).reshape(3, 1, 1, 1), 0)
        >>> ops.summary.read_events(logdir)[0].value[:, 0, 0].tolist()
        [[0, 0, 0], [85, 85, 85], [255, 255, 255]]
        """
        name, array = (
            arguments.checked_tag(tag),
            arguments.logged_array(frames, "frames", media.PIXEL),
        )
        rate = animation.require_video(array.shape, fps)

        def encode(data: np.ndarray) -> list[Any]:
            gif = animation.encode(data, rate)
            return [protos.encoded_image_value(name, gif, (*data.shape[1:3], 3))]

        self._log(step, every, run, lambda: array, encode)

    @op(kind="host")
    def audio(
        self,
        tag: str,
        value: TensorLike,
        step: Step,
        *,
        every: int = 1,
        run: Run = None,
        sample_rate: float = 44100,
    ) -> None:
        """Logs a sound, or each sound of a batch.

        Logging leaves gradients alone.

        Args:
            tag: The static name. The sounds of a batch get the tags `tag/audio/0` and so on.
            value: A sound `(frames,)`, or a batch `(batch, frames)` or `(batch, frames, channels)`.
                The samples are floats, which are clipped to [-1, 1] and rounded to 16 bits.
            step: The step, an integer.
            every: Logs only the steps that are multiples of this.
            run: The run to log to, as a name or a number.
            sample_rate: The frames per second.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     writer.audio("click", [0.5, -3.0], 0, sample_rate=8000)
        >>> ops.summary.read_events(logdir)[0].value
        Audio(samples=array([[ 0.5], [-1. ]], dtype=float32), sample_rate=8000.0)
        """
        array = arguments.logged_array(value, "value", dtypes.FLOAT)
        tags, clips = arguments.numbered_batch(tag, "audio", array, array.ndim < 2)
        rate = static.real(sample_rate, "sample_rate")
        media.require_clips(clips.shape, rate, "value")
        if clips.ndim == 2 and 0 < clips.shape[1] <= 2 < len(clips):
            raise ValueError(f"shape {clips.shape} is a batch; for one sound, pass value[None]")
        encode = functools.partial(protos.audio_value, sample_rate=rate)
        self._log(step, every, run, lambda: clips, lambda data: map(encode, tags, data))

    @op(kind="host")
    def tensor(
        self, tag: str, value: TensorLike | Wide, step: Step, *, every: int = 1, run: Run = None
    ) -> None:
        """Logs a whole array, which you can read back with `read_events`.

        TensorBoard has no panel for it. Logging leaves gradients alone.

        Args:
            tag: The static name.
            value: An array of any shape and type. `bfloat16`, which TensorBoard cannot read, is
                stored as `float32`.
            step: The step, an integer.
            every: Logs only the steps that are multiples of this.
            run: The run to log to, as a name or a number.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     writer.tensor("ids", np.int64([7, 2**40]), 0)
        >>> ops.summary.read_events(logdir)[0].value.tolist()
        [7, 1099511627776]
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

        self._log(step, every, run, lambda: array, encode)

    @op(kind="host")
    def text(self, tag: str, value: Any, step: Step, *, every: int = 1, run: Run = None) -> None:
        """Logs text, which TensorBoard shows as Markdown.

        Under a trace the text is fixed when it is traced, and is logged each time the code runs.
        Logging leaves gradients alone.

        Args:
            tag: The name under which TensorBoard shows it. It must be static.
            value: A string, a list of strings, or a table of them as a list of rows.
            step: The step, an integer.
            every: Logs only the steps that are multiples of this.
            run: The run to log to, as a name or a number.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     for step in range(3):
        ...         writer.text("note", f"**epoch {step}**", step, every=2)
        >>> [event.value for event in ops.summary.read_events(logdir)]
        ['**epoch 0**', '**epoch 2**']
        """
        name, table = arguments.checked_tag(tag), host.text(value, "value")
        if table.ndim > 2:
            raise ValueError(f"value must have rank 2 or less, got shape {table.shape}")
        for string in table.flat:
            string.decode()  # TensorBoard shows nothing of a tag that is no UTF-8.
        self._log(step, every, run, lambda: table, lambda data: [protos.text_value(name, data)])

    @op(kind="host")
    def pr_curve(
        self,
        tag: str,
        labels: TensorLike,
        scores: TensorLike,
        step: Step,
        *,
        num_thresholds: int = 201,
        every: int = 1,
        run: Run = None,
    ) -> None:
        """Logs a binary classifier's precision against its recall.

        The counts are made on the device. A label or a score that is out of range is an error.
        Under a trace that pair is left out instead, with one warning for each tag. Logging leaves
        gradients alone.

        Args:
            tag: The name under which TensorBoard shows it. It must be static.
            labels: The true classes, as booleans or as 0 and 1.
            scores: The predictions, in [0, 1], with the shape of `labels`.
            step: The step, an integer.
            num_thresholds: The number of thresholds, which run evenly from 0 to 1. At least 2.
            every: Logs only the steps that are multiples of this.
            run: The run to log to, as a name or a number.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     writer.pr_curve("spam", [0, 1, 1], [0.2, 0.4, 0.9], 0, num_thresholds=3)
        >>> ops.summary.read_events(logdir)[0].value.recall
        array([1. , 0.5, 0. ], dtype=float32)
        """
        name, count = (
            arguments.checked_tag(tag),
            static.integer(num_thresholds, "num_thresholds", 2, 2**20),
        )
        truth, given = (
            arguments.logged_array(labels, "labels"),
            arguments.logged_array(scores, "scores"),
        )
        if truth.shape != given.shape:
            raise ValueError(
                f"labels and scores must have one shape, got {truth.shape} and {given.shape}"
            )
        fault = "labels other than 0 and 1, or scores outside [0, 1]"
        is_eager = not is_tracing()

        def inspect(counts: np.ndarray) -> None:
            if counts[-1] and is_eager:
                raise ValueError(f"{name!r} has {fault}; for logits, log their sigmoid")
            self._warn_once("pr_curve", fault, [name] if counts[-1] else [])

        self._log(
            step,
            every,
            run,
            lambda: pr_curve.counted(truth, given, thresholds=count),
            lambda counts: [pr_curve.value_of(name, counts)],
            inspect,
        )

    @op(kind="host")
    def embedding(
        self,
        tag: str,
        vectors: TensorLike,
        step: Step,
        *,
        labels: Any = None,
        every: int = 1,
        run: Run = None,
    ) -> None:
        """Logs vectors for TensorBoard's projector, as `float32`.

        Logging leaves gradients alone.

        Args:
            tag: The name under which TensorBoard shows it. It must be static.
            vectors: Shape `(points, size)`.
            step: The step, an integer.
            labels: A string or a number for each point, or a dict of such columns by name.
            every: Logs only the steps that are multiples of this.
            run: The run to log to, as a name or a number.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     writer.embedding("words", jnp.eye(2), 0, labels=["to\\tbe", "or"])
        >>> ops.summary.read_events(logdir)[0].value.labels
        ['to\\tbe', 'or']
        """
        name, array = arguments.checked_tag(tag), arguments.logged_array(vectors, "vectors")
        if array.ndim != 2 or not 0 < array.size < 2**28:
            raise ValueError(
                "vectors must have shape (points, size), with at least one element and under "
                f"1 GiB, got {array.shape}"
            )
        names, columns = embedding.label_columns(labels, len(array))
        data = (checked_step(step), array, columns)
        encode = functools.partial(embedding.values_of, name, names)
        self._log(step, every, run, lambda: data, lambda arrived: encode(*arrived))

    @op(kind="host")
    def hparams(
        self, values: Mapping[str, Any], *, metrics: Sequence[str] = (), run: Run = None
    ) -> None:
        """Logs a run's hyperparameters, which TensorBoard lists beside its last metrics.

        Logging leaves gradients alone.

        Args:
            values: The hyperparameters by name. Numbers and booleans, which may be traced, stay as
                they are, and all else becomes text. The keys of a nested dict are joined by `/`.
            metrics: The tags of the scalars to list. Without them, TensorBoard shows all scalars.
            run: The run to log to, as a name or a number.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     log = lambda i, rate: writer.hparams({"rate": rate, "rule": "adam"}, run=i)
        ...     jax.vmap(log)(jnp.arange(2), jnp.array([0.1, 0.01]))
        >>> [(event.run, event.value) for event in ops.summary.read_events(logdir)]
        [('0', {'rate': 0.1, 'rule': 'adam'}), ('1', {'rate': 0.01, 'rule': 'adam'})]
        """
        concrete, traced = hparams.split(values)
        tags = list(map(arguments.checked_tag, [metrics] if isinstance(metrics, str) else metrics))
        self._log(0, 1, run, lambda: traced, lambda data: hparams.values_of(concrete | data, tags))

    @op(kind="host")
    def write(self, summary_bytes: Any, step: Step, *, run: Run = None) -> None:
        """Logs a summary that is already serialized.

        Logging leaves gradients alone.

        Args:
            summary_bytes: A serialized `Summary` proto, such as `scalar_summary` gives.
            step: The step, an integer.
            run: The run to log to, as a name or a number.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     writer.write(ops.summary.scalar_summary("loss", 0.5), 3, run="test")
        >>> ops.summary.read_events(logdir)
        [Event(tag='loss', step=3, value=0.5, kind='scalar', wall_time=..., run='test')]
        """
        data = host.string(summary_bytes, "summary_bytes")
        summary = protos.parsed(protos.message_type("Summary"), data, "summary_bytes")
        self._log(step, 1, run, lambda: None, lambda _: summary.value)

    @op(kind="host", effect=True)
    def flush(self) -> None:
        """Waits until all that this thread has logged can be read.

        That includes what is logged by compiled calls that are still running. If an upload fails,
        this raises an `OSError`, and the next `flush` or `close` tries again. It works on the host,
        and has no gradient.

        >>> with ops.summary.SummaryWriter(logdir) as writer:
        ...     writer.scalar("loss", 0.5, 0)
        ...     writer.flush()
        ...     print(len(ops.summary.read_events(logdir)))
        1
        """
        if not self._queue.is_inherited():
            _wait_for_calls(self._queue)
            self._queue.flush()

    @op(kind="host", effect=True)
    def close(self) -> None:
        """Flushes and closes the files.

        Leaving the writer's `with` block does this too. It works on the host, and has no gradient.

        >>> writer = ops.summary.SummaryWriter(logdir)
        >>> writer.close()
        >>> writer
        <closed SummaryWriter of ...>
        """
        if self._queue.is_inherited():
            self._queue.closed = True
        else:
            _finish(self._queue, weakref.ref(self))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{'closed ' * self._queue.closed}SummaryWriter of {self._queue.folder.path}>"

    def _open(self, logdir: str) -> None:
        self._queue = queue = EventQueue(logdir)
        lifetime.finish_with(self, queue, functools.partial(_finish, queue, weakref.ref(self)))
        if files.is_url(logdir):
            uploads.before_exit(self.flush)

    def _own_queue(self) -> EventQueue:
        """A forked child goes on in a file of its own."""
        if self._queue.is_inherited():
            self._queue.require_usable()
            self._open(self._queue.folder.path)
        return self._queue

    def _log(
        self,
        step: Any,
        every: Any,
        run: Any,
        compute: Callable[[], Any],
        encode: Callable[[Any], Iterable[Any]],
        inspect: Callable[[Any], None] = lambda _: None,
    ) -> None:
        """`compute` runs on the device, `inspect` on the host, `encode` on the queue's thread."""
        step, every = checked_step(step), static.integer(every, "every", 1)
        run, queue, traced = checked_run(run), self._own_queue(), is_tracing()
        queue.require_usable()
        queue.has_traced_callers |= traced

        def receive(step: Any, run: Any, data: Any) -> None:
            # Where `vmap` batches the step, `cond` runs its branch for every element.
            if (number := np.asarray(step).item()) % every == 0:
                data = jax.tree.map(np.array, data)  # The caller may reuse its buffers.
                inspect(data)
                event = PendingEvent(time.time(), number, str(run), lambda: encode(data))
                self._own_queue().put(event)

        def send() -> None:
            if traced:
                call_on_host(receive, step, run, compute())
            else:
                receive(step, run, compute())

        if isinstance(step, int):
            if step % every == 0:
                send()
        elif every == 1:
            send()
        else:
            lax.cond(may_be_due(step, every), send, lambda: None)

    def _warn_of_non_finite(self, tags: list[str], histograms: list[Histogram]) -> None:
        affected = (tag for tag, found in zip(tags, histograms, strict=True) if found.counts[-1])
        self._warn_once("histogram", "NaN and infinities", affected)

    def _warn_once(self, method: str, left_out: str, tags: Iterable[str]) -> None:
        if new := set(tags) - self._tags_warned_of:
            self._tags_warned_of |= new
            message = f"SummaryWriter.{method}: leaving {left_out} out of {sorted(new)}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)


def _wait_for_calls(queue: EventQueue) -> None:
    # Without this test, a forked child could wait for its parent's calls, which never end there.
    if queue.has_traced_callers:
        jax.effects_barrier()


def _finish(queue: EventQueue, writer: weakref.ref[SummaryWriter]) -> None:
    try:
        # A running call keeps its writer alive, so a collected one has nothing to wait for.
        if not queue.closed and writer() is not None:
            _wait_for_calls(queue)
    finally:
        queue.close()
