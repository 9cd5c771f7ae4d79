"""Runs every case on the default device, and prints a table that fits a bug report."""

from __future__ import annotations

import argparse
import platform
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from typing import Any

import jax

from jaxops._src.check import dense, networks, quantized, sparse
from jaxops._src.check.case import Case, Data, against_known, against_other, run

SUBJECTS = {
    "arithmetic": dense.arithmetic,
    "quantization": quantized.quantization,
    "lite": quantized.lite,
    "sparse": sparse.tensors,
    "updates": sparse.updates,
    "arrays": dense.arrays,
    "linalg": dense.linalg,
    "random": dense.random,
    "nn": networks.layers,
    "image": networks.images,
}

_COMPILERS = 4
"""Nearly all the time goes to compilation, which threads can do side by side."""


def main(ops: Any, words: Sequence[str] | None = None) -> int:
    """The exit status. `ops` is the public package, which `_src` does not import."""
    parser = argparse.ArgumentParser(
        prog="python -m jaxops.check",
        description="Compares the ops on JAX's default device with the CPU and with known answers.",
    )
    parser.add_argument("subjects", nargs="*", help=f"any of {', '.join(SUBJECTS)} (default: all)")
    subjects = parser.parse_args(words).subjects or list(SUBJECTS)
    if unknown := set(subjects) - set(SUBJECTS):
        parser.error(f"unknown subjects: {', '.join(sorted(unknown))}")
    device, started = jax.devices()[0], time.monotonic()
    try:
        cpu = None if device.platform == "cpu" else jax.devices("cpu")[0]
    except RuntimeError:
        parser.error("JAX has no CPU to compare with; add cpu to JAX_PLATFORMS, or unset that")
    with jax.enable_x64(False):
        cases = {subject: list(SUBJECTS[subject](ops, Data())) for subject in subjects}
    listed = [(subject, case) for subject in subjects for case in cases[subject]]
    faults: dict[str, list[str]] = {subject: [] for subject in subjects}
    with ThreadPoolExecutor(_COMPILERS) as pool:
        found = pool.map(lambda each: next(_faults(each[1], device, cpu), None), listed)
        for number, (subject, case) in enumerate(listed, 1):
            _show_progress(f"[{number}/{len(listed)}] {subject}: {case.name}")
            faults[subject] += filter(None, [next(found)])
    print("\n".join(_report(ops, device, cases, faults, time.monotonic() - started)))
    return int(any(faults.values()))


def _faults(case: Case, device: Any, cpu: Any) -> Iterator[str]:
    try:
        got = run(case, device)
    except Exception as error:  # A device that refuses one program must not hide the other cases.
        yield f"{case.name}: {type(error).__name__}: {str(error).strip()[:300]}"
        return
    if case.known:
        yield from (f"{case.name}, against NumPy: {x}" for x in against_known(case, got))
    if cpu:
        differences = against_other(case, got, run(case, cpu))
        yield from (f"{case.name}, against the CPU: {x}" for x in differences)


def _show_progress(line: str) -> None:
    on_terminal = sys.stderr.isatty()
    print(line.ljust(79 * on_terminal), end="\r" if on_terminal else "\n", file=sys.stderr)


def _report(
    ops: Any, device: Any, cases: dict[str, list[Case]], faults: dict[str, Any], seconds: float
) -> Iterator[str]:
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "jaxlib", "numpy"))
    yield f"\njaxops {ops.__version__}, {versions}, Python {platform.python_version()}"
    driver = " ".join(device.client.platform_version.split())
    yield f"{device.device_kind} ({driver}), on {platform.system()} {platform.machine()}\n"
    yield "| subject | cases | exact | with a known answer | failed |\n|---|---|---|---|---|"
    for subject, own in cases.items():
        exact, known = sum(x.exact for x in own), sum(x.known is not None for x in own)
        yield f"| {subject} | {len(own)} | {exact} | {known} | {len(faults[subject])} |"
    failed = [f"- {subject}: {fault}" for subject in faults for fault in faults[subject]]
    yield from ["", *failed] if failed else []
    yield f"\n{len(failed)} of {sum(map(len, cases.values()))} cases failed, in {seconds:.0f} s."
    if device.platform == "cpu":
        yield "The default device is the CPU, so only the known answers were compared."
