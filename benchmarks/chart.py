"""Draws the steps of `docs/performance.md`: `python -m benchmarks.chart`. It needs Matplotlib."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
COLOURS = {
    "jaxops": "#0072b2",
    "TensorFlow": "#999999",
    "PyTorch": "#999999",
    "plain JAX": "#999999",
}


def milliseconds_by_step() -> dict[str, dict[str, float]]:
    table = PAGE.read_text(encoding="utf-8").partition("| **steps**")[2].partition("\n\n")[0]
    steps = {}
    for row in table.splitlines()[1:]:
        name, time, _, tensorflow, others = row.strip("| ").split(" | ")
        ratios = re.findall(
            r"(\w[\w ]*) ([\d.]+)x", f"jaxops 1x; TensorFlow {tensorflow}; {others}"
        )
        steps[name] = {side: float(ratio) * float(time.split()[0]) for side, ratio in ratios}
    return steps


def main() -> None:
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "jaxops"})
    figure, axes = plt.subplots(2, 2, figsize=(8, 3.6), layout="constrained")
    for axis, (name, times) in zip(axes.flat, milliseconds_by_step().items(), strict=True):
        bars = axis.barh(list(COLOURS), [times[side] for side in COLOURS], color=COLOURS.values())
        axis.bar_label(bars, fmt="{:,.0f} ms", padding=3)
        axis.set_title(name, loc="left", fontsize=11)
        axis.set(xticks=[], xlim=(0, 1.25 * max(times.values())))
        axis.invert_yaxis()
        axis.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(PAGE.with_suffix(".svg"), metadata=dict.fromkeys(("Creator", "Date")))


if __name__ == "__main__":
    main()
