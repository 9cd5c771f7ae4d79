"""One event file on the local disk."""

from __future__ import annotations

import contextlib
import io
import os
import socket
import uuid
from typing import Any

from jaxops._src.base.extras import import_extra
from jaxops._src.io.record_format import framed
from jaxops._src.summary.protos import message_type


class EventFile:
    """A new file in `folder`. Events gather in memory until `write`.

    A sweep may have more runs than a process may have open files, so a file is opened for each
    write. One that `stays_open` survives the renaming of its folder.
    """

    def __init__(self, folder: str, now: float, *, stays_open: bool = False) -> None:
        self._crc32c = import_extra("google_crc32c", "summary").value
        # TensorBoard reads a run's files in the order of their names.
        origin = f"{socket.gethostname()}.{os.getpid()}.{uuid.uuid4().hex[:8]}"
        self.path = os.path.join(folder, f"events.out.tfevents.{now:.6f}.{origin}")
        os.makedirs(folder, exist_ok=True)
        self.stream: io.BufferedWriter | None = open(self.path, "xb") if stays_open else None  # noqa: SIM115
        self._records: list[bytes] = []
        self.add(message_type("Event")(wall_time=now, file_version="brain.Event:2"))

    def add(self, event: Any) -> int:
        """Returns its size."""
        self._records.append(framed(event.SerializeToString(), self._crc32c))
        return len(self._records[-1])

    def write(self) -> None:
        if records := self._records:
            self._records = []
            with (
                contextlib.nullcontext(self.stream)
                if self.stream
                else open(self.path, "ab") as file
            ):
                file.writelines(records)
                file.flush()

    def close(self) -> None:
        with self.stream or contextlib.nullcontext():
            self.write()
