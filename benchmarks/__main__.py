"""Times jaxops beside its peers, checks that they agree, and prints ratios and memory."""

import argparse
import importlib
import os
import sys

# Page faults on fresh outputs would otherwise move a ratio by 2x from one process to the next.
ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": "8000000000",
    "MALLOC_ARENA_MAX": "1",
    "TF_ENABLE_ONEDNN_OPTS": "0",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
GROUPS = (
    "steps",
    "quantization",
    "sparse",
    "graphs",
    "sparse_ops",
    "dense",
    "indexing",
    "random",
    "nn",
    "ctc",
    "image",
    "suppression",
    "audio",
    "strings",
    "updates",
    "queues",
    "tables",
    "lists",
    "records",
    "examples",
    "checkpoints",
    "lite",
    "saved_model",
    "summary",
    "logging",
    "overhead",
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)} (default: all)")
    parser.add_argument(
        "-k", default="", metavar="TEXT", help="only workloads with TEXT in the name"
    )
    options = parser.parse_args()
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"unknown groups: {', '.join(sorted(unknown))}")
    if ENVIRONMENT.items() - os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | ENVIRONMENT)

    from benchmarks import harness

    print(harness.describe_machine())
    modules = {g: importlib.import_module(f"benchmarks.{g}") for g in options.groups or GROUPS}
    print("A ratio is the peer's time over jaxops's.\n")
    harness.print_header("workload", "jaxops", "temporary", "TensorFlow", "other peers")
    for group, module in modules.items():
        if hasattr(module, "WORKLOADS"):
            harness.print_row(f"**{group}**", *[""] * 4)
            harness.report_workloads(module.WORKLOADS, options.k)
    for module in modules.values():
        if hasattr(module, "report"):
            print()
            module.report(options.k)


main()
