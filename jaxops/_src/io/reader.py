"""The reader, which goes through files record by record and can say where it is."""

import dataclasses
import json
import os
from collections.abc import Generator, Iterator, Sequence
from typing import Any, Self

import numpy as np

from jaxops._src.base import host, static
from jaxops._src.base.declaration import op
from jaxops._src.io.file_formats import Format, WholeFiles
from jaxops._src.io.record_format import Run
from jaxops._src.io.streams import BadRecord
from jaxops._src.state.queue import Queue

STATE_VERSION = 1


@dataclasses.dataclass
class _Position:
    """The files that are done, the records given, and the place in the file that is `current`."""

    files: int = 0
    records: int = 0
    current: str | None = None
    offset: int = 0
    number: int = 0


class Reader:
    """An iterator over the records of some files, as `bytes`: what `tfrecord_reader` makes.

    It holds one piece of one file in memory. A bad record is a `ValueError` with its file and
    offset, after the good ones before it, and again at each read until `skip_file`. A copy or a
    pickle goes on from the same position. One reader serves one thread.
    """

    def __init__(self, format: Format, filenames: Any) -> None:
        self._format, self._names = format, names_of(filenames, "filenames")
        self._runs: Generator[Run, None, None] | None = None
        self._move_to(_Position())

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> bytes:
        if self._given == len(self._run.values) and not self._advance(None):
            raise StopIteration
        self._given += 1
        return self._run.values[self._given - 1]

    @op()
    def batches(self, size: int, *, drop_remainder: bool = False) -> Iterator[np.ndarray]:
        """String arrays of `size` records, across files. The position follows each batch.

        The last batch, or the one before an error, is shorter, unless `drop_remainder`.
        """
        size, drops = static.integer(size, "size", 1), static.flag(drop_remainder, "drop_remainder")

        def generate() -> Iterator[np.ndarray]:
            while values := self._taken(size, None, across_files=True):
                if len(values) == size or not drops:
                    yield np.array(values, object)

        return generate()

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
        position = self._position()
        return position.files + (isinstance(self._format, WholeFiles) and position.number)

    def serialize_state(self) -> bytes:
        """Its position, for `restore_state` of a reader with the same files and options."""
        state = dict(version=STATE_VERSION, reader=self._options(), **vars(self._position()))
        return json.dumps(state).encode()

    @op()
    def restore_state(self, state: Any) -> None:
        """Goes back or on to a saved position. A compressed file is read again up to there."""
        position, names = _parsed(host.string(state, "state"), self._options()), self._names
        if names and position.current is not None:
            there = (
                host.path(names[position.files], "a name") if position.files < len(names) else None
            )
            if there is None or os.path.basename(there) != os.path.basename(position.current):
                raise ValueError(f"the state is in {position.current}, and the reader has {there}")
            position.current = there
        elif position.files > len(names) > 0:
            raise ValueError(f"the state is past {position.files} files, of {len(names)}")
        self._move_to(position)

    def reset(self) -> None:
        """Goes back to the start of the first file."""
        self._move_to(_Position())

    def skip_file(self) -> None:
        """Gives up the rest of the file that it is in, as after an error."""
        position = self._position()
        if position.current is not None:
            self._move_to(_Position(position.files + 1, position.records))

    def close(self) -> None:
        """Closes the open file. Another read opens it again, at the same position."""
        self._move_to(self._position())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def __getstate__(self) -> tuple[Format, Any, _Position]:
        return self._format, self._names, self._position()

    def __setstate__(self, state: tuple[Format, Any, _Position]) -> None:
        self._format, self._names, self._runs = *state[:2], None
        self._move_to(state[2])

    def __repr__(self) -> str:
        return f"Reader({self._format}, records={self.num_records_produced})"

    def _options(self) -> list[Any]:
        return [type(self._format).__name__, *dataclasses.astuple(self._format)]

    def _position(self) -> _Position:
        at, given = self._start, self._given
        offset = self._run.offsets[given] if given else at.offset
        return _Position(at.files, at.records + given, at.current, offset, at.number + given)

    def _move_to(self, position: _Position) -> None:
        if self._runs is not None:
            self._runs.close()
        self._start, self._runs, self._run, self._given = position, None, Run([], []), 0

    def _advance(self, queue: Any, *, across_files: bool = True) -> bool:
        """Loads the next records, once the last have all been given. False if there are none."""
        while True:
            at = self._start = self._position()
            self._run, self._given = Run([], []), 0
            if at.current is None:
                at.current = _name_at(self._names if queue is None else queue, at.files)
                if at.current is None:
                    return False
            runs: Any = self._runs or self._format.runs(at.current, at.offset, at.number)
            self._runs = None  # After any error, the next read starts from the position again.
            try:
                run = next(runs, None)
            except BadRecord as error:
                place = f"{at.current} cannot be read from byte {error.offset} on"
                raise ValueError(f"{place}: {error}") from None
            if run is not None:
                self._runs, self._run = runs, run
                return True
            self._start = _Position(at.files + 1, at.records)
            if not across_files:
                return False

    def _taken(
        self, count: int, queue: Any, *, across_files: bool, keys: list[bytes] | None = None
    ) -> list[bytes]:
        values: list[bytes] = []
        while len(values) < count:
            try:
                is_spent = self._given == len(self._run.values)
                if is_spent and not self._advance(queue, across_files=across_files or not values):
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


def _parsed(state: bytes, options: list[Any]) -> _Position:
    try:
        fields = json.loads(state)
        version, reader = fields.pop("version"), fields.pop("reader")
    except (AttributeError, KeyError, TypeError, ValueError):
        raise ValueError(f"expected a reader's state, got {state[:40]!r}") from None
    if version != STATE_VERSION:
        raise ValueError(f"expected a state of version {STATE_VERSION}, got {version!r}")
    if reader != options:
        raise ValueError(f"expected the state of a reader of {options}, got one of {reader}")
    counts = [value for name, value in fields.items() if name != "current"]
    is_whole = fields.keys() == vars(_Position()).keys() and isinstance(
        fields["current"], str | None
    )
    if not is_whole or not all(type(count) is int and count >= 0 for count in counts):
        raise ValueError(f"expected a whole position, got {fields}")
    return _Position(**fields)
