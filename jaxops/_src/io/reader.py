"""The reader, which goes through files record by record and can say where it is."""

from __future__ import annotations

import dataclasses
import functools
import os
import threading
from collections.abc import Generator, Iterator, Sequence
from typing import Any, Self

import numpy as np

from jaxops._src.base import host, static
from jaxops._src.base.declaration import op
from jaxops._src.io import position
from jaxops._src.io.file_formats import Format, WholeFiles
from jaxops._src.io.position import Position, sample_of
from jaxops._src.io.record_format import Run
from jaxops._src.io.stepping import Steps, require_untraced_step
from jaxops._src.io.streams import BadRecord
from jaxops._src.state.queue import Queue

_Position = Position  # Readers that were pickled with a position of version 1 look for it here.


class Reader:
    """An iterator over the records of some files, as `bytes`: what `tfrecord_reader` makes.

    It holds one piece of one file in memory. A bad record is a `ValueError` with its file and
    offset, after the good ones before it, and again at each read until `skip_file`. Threads that
    share a reader get each record once. A copy, a pickle or a forked process goes on from the same
    position, on its own.
    """

    def __init__(self, format: Format, filenames: Any) -> None:
        self.__setstate__((format, names_of(filenames, "filenames"), Position()))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        require_untraced_step("Reader")
        return self._next()

    @op(kind="host")
    def batches(self, size: int, *, drop_remainder: bool = False) -> Iterator[np.ndarray]:
        """Iterates over string arrays of `size` records. A batch may span several files.

        The reader's position advances with each batch. The last batch, or the one before an error,
        may be shorter; `drop_remainder` leaves such a batch out.

        >>> [batch.tolist() for batch in ops.io.identity_reader(["a", "b", "c"]).batches(2)]
        [[b'a', b'b'], [b'c']]
        """
        size, drops = static.integer(size, "size", 1), static.flag(drop_remainder, "drop_remainder")

        def next_batch() -> np.ndarray:
            while values := self._taken(size, None, across_files=True):
                if len(values) == size or not drops:
                    return np.array(values, object)
            raise StopIteration

        return Steps("Reader.batches", next_batch)

    def as_grain_dataset(self) -> Any:
        """A `grain.IterDataset` of its remaining records, whose checkpoints hold its position."""
        from jaxops._src.io.grain_dataset import ReaderDataset

        return ReaderDataset(self)

    @property
    def num_records_produced(self) -> int:
        """How many records it has given."""
        return self._position().records

    @property
    def num_work_units_completed(self) -> int:
        """How many files it has read to their end."""
        at = self._position()
        return at.files + (isinstance(self._format, WholeFiles) and at.number)

    def serialize_state(self) -> bytes:
        """Its position, for `restore_state` of a reader with the same files and options.

        >>> old, new = ops.io.identity_reader(["a", "b"]), ops.io.identity_reader(["a", "b"])
        >>> next(old)
        b'a'
        >>> new.restore_state(old.serialize_state())
        >>> next(new)
        b'b'
        """
        return position.serialized(self._position(), self._options())

    @op(kind="host", effect=True)
    def restore_state(self, state: Any) -> None:
        """Goes back or on to a saved position. A compressed file is read again up to there.

        The position's file may have moved to another folder, or grown at its end. Any other file
        in its place is an error.
        """
        at = position.parsed(host.string(state, "state"), self._options())
        with self._lock:
            self._move_to(_among(at, self._names) if self._names else at)
            self._awaits_names = not self._names

    @op(kind="host", effect=True)
    def reset(self) -> None:
        """Goes back to the start of the first file.

        >>> reader = ops.io.identity_reader(["a", "b"])
        >>> list(reader)
        [b'a', b'b']
        >>> reader.reset()
        >>> next(reader)
        b'a'
        """
        with self._lock:
            self._move_to(Position())

    @op(kind="host", effect=True)
    def skip_file(self) -> None:
        """Gives up the rest of the file that it is in, as after an error."""
        with self._lock:
            if (at := self._position()).current is not None:
                self._move_to(at.after_file())

    def close(self) -> None:
        """Closes the open file. Another read opens it again, at the same position.

        >>> ops.io.write_file(logdir / "lines", "a\\nb\\n")
        >>> reader = ops.io.text_line_reader(logdir / "lines")
        >>> next(reader), reader.close(), list(reader)
        (b'a', None, [b'b'])
        """
        with self._lock:
            self._move_to(self._position())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def __getstate__(self) -> tuple[Format, Any, Position]:
        return self._format, self._names, self._position()

    def __setstate__(self, state: tuple[Format, Any, Position]) -> None:
        self._format, self._names, at = state
        self._runs: Generator[Run, None, None] | None = None
        self._lock, self._process, self._awaits_names = threading.RLock(), os.getpid(), False
        self._move_to(at)

    def __repr__(self) -> str:
        return f"Reader({self._format}, records={self.num_records_produced})"

    def _options(self) -> list[Any]:
        return [type(self._format).__name__, *dataclasses.astuple(self._format)]

    def _position(self) -> Position:
        with self._lock:
            at, given = self._start, self._given
            offset = self._run.offsets[given] if given else at.offset
        records, number = at.records + given, at.number + given
        return Position(at.files, records, at.current, offset, number, at.previous, at.sample)

    def _move_to(self, at: Position) -> None:
        if self._runs is not None:
            self._runs.close()
        self._start, self._runs, self._run, self._given = at, None, Run([], []), 0

    def _next(self) -> bytes:
        with self._lock:
            if self._given == len(self._run.values) and not self._advance(None):
                raise StopIteration
            self._given += 1
            return self._run.values[self._given - 1]

    def _advance(self, queue: Any, *, across_files: bool = True) -> bool:
        """Loads the next records, once the last have all been given. False if there are none."""
        if self._process != os.getpid():  # An inherited file shares its offset with the parent's.
            self._process = os.getpid()
            self.close()
        if self._awaits_names and not isinstance(queue, Iterator | None):
            self._move_to(_among(self._position(), queue))
        self._awaits_names = False
        while True:
            at = self._start = self._position()
            self._run, self._given = Run([], []), 0
            if (path := at.current) is None:
                if (path := _name_at(self._names if queue is None else queue, at.files)) is None:
                    return False
                at = self._start = Position(at.files, at.records, path)
            runs, self._runs = self._runs, None  # After any error, the next read opens it again.
            if runs is None:
                runs = self._opened(path, at)
            try:
                run = next(runs, None)
            except BadRecord as error:
                place = f"{path} cannot be read from byte {error.offset} on"
                raise ValueError(f"{place}: {error}") from None
            if run is not None:
                self._runs, self._run = runs, run
                return True
            self._start = at.after_file()
            if not across_files:
                return False

    def _opened(self, path: str, at: Position) -> Any:
        if not at.fits(path):
            raise ValueError(f"{path} holds other data than when the reader began it")
        if self._format != WholeFiles(are_read=False):
            at.sample = sample_of(path) or at.sample
        return self._format.runs(path, at.offset, at.number)

    def _taken(
        self, count: int, queue: Any, *, across_files: bool, keys: list[bytes] | None = None
    ) -> list[bytes]:
        values: list[bytes] = []
        with self._lock:
            while len(values) < count:
                try:
                    is_spent = self._given == len(self._run.values)
                    if is_spent and not self._advance(
                        queue, across_files=across_files or not values
                    ):
                        break
                except (OSError, ValueError):
                    if not values:
                        raise
                    break
                first, path = self._given, self._start.current or ""
                self._given = min(first + count - len(values), len(self._run.values))
                values += self._run.values[first : self._given]
                if keys is not None:
                    for index in range(first, self._given):
                        place = self._run.offsets[index], self._start.number + index
                        keys.append(self._format.key(path, *place))
        return values


def keyed_records(reader: Reader, queue: Any, count: int) -> tuple[list[bytes], list[bytes]]:
    """Up to `count` records of one file with their keys, as TensorFlow's ops give them."""
    keys: list[bytes] = []
    if not (queue is None or isinstance(queue, Queue | Iterator | list | tuple)):
        queue = names_of(queue, "queue_handle")
    return keys, reader._taken(count, queue, across_files=False, keys=keys)


def unguarded_records(reader: Reader) -> Iterator[bytes]:
    """The records, for a caller that looks for a trace once for many of them."""
    return iter(reader._next, None)


def names_of(filenames: Any, name: str) -> Sequence[str]:
    host.require_untraced(filenames, name)
    if isinstance(filenames, set | frozenset):
        raise TypeError(f"{name} must have an order, got a set")
    if isinstance(filenames, str | bytes | os.PathLike):
        filenames = [filenames]
    given = filenames.flat if isinstance(filenames, np.ndarray) else filenames
    return [host.path(each, f"each of {name}") for each in given]


def _name_at(names: Any, number: int) -> str | None:
    if isinstance(names, Iterator):
        name = next(names, None)
    elif isinstance(names, Queue):
        element = names.dequeue_many(number + 1).components if number < names.size else [[None]]
        name = (element[0] if isinstance(element, list | tuple) else element)[-1]
    else:
        name = names[number] if number < len(names) else None
    return None if name is None else host.path(name, "each name in queue_handle")


def _among(at: Position, names: Any) -> Position:
    return at.among(functools.partial(_name_at, names))
