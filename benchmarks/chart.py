"""Draws the table of `docs/performance.md`: `python -m benchmarks.chart`. It needs Matplotlib."""

import re
import statistics
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"


def ratios_by_group() -> dict[str, list[float]]:
    _, *parts = re.split(r"^\| \*\*(\w+)\*\*", PAGE.read_text(encoding="utf-8"), flags=re.MULTILINE)
    cell = re.compile(r"^\|(?:[^|\n]*\|){3} ([\d.]+)x", re.MULTILINE)
    groups = zip(parts[::2], map(cell.findall, parts[1::2]), strict=True)
    return {name: list(map(float, ratios)) for name, ratios in groups if ratios}


def main() -> None:
    groups = ratios_by_group()
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "jaxops"})
    figure, axis = plt.subplots(figsize=(8, 6), layout="constrained")
    for row, ratios in enumerate(groups.values()):
        colours = np.where(np.less(ratios, 1), "#d55e00", "#0072b2")
        axis.scatter(ratios, [row] * len(ratios), c=colours, alpha=0.6, linewidths=0)
    labels = [f"{name}: {statistics.geometric_mean(r):.2f}x" for name, r in groups.items()]
    axis.set_yticks(range(len(groups)), labels)
    axis.set(xscale="log", ylim=(len(groups), -1), ylabel="group and its geometric mean")
    axis.set_xlabel(
        "TensorFlow's time over jaxops's, for each workload; right of 1, jaxops is faster"
    )
    axis.xaxis.set_major_formatter("{x:g}x")
    axis.axvline(1, color="black", linewidth=0.8)
    axis.grid(axis="y", alpha=0.2)
    figure.savefig(PAGE.with_suffix(".svg"), metadata=dict.fromkeys(("Creator", "Date")))
    print(*labels, sep="\n")


if __name__ == "__main__":
    main()
