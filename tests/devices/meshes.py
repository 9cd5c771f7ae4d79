"""Meshes of four virtual devices, and what a compiled program sends between them."""

import math
import re

import jax
import pytest

from jaxops.sparse import RowSharding

on_both_axis_types = pytest.mark.parametrize("axis_type", ["Auto", "Explicit"])


def row_sharding(axis_type="Auto"):
    types, devices = (jax.sharding.AxisType[axis_type],), jax.devices("cpu")
    return RowSharding(jax.make_mesh((4,), ("devices",), types, devices=devices), "devices")


def largest_message(compiled):
    """The most elements that a collective of the program gives one device."""
    results = re.findall(r"= (.*) (?:all-\S+|reduce-scatter|collective-\S+)\(", compiled.as_text())
    shapes = re.findall(r"\[([\d,]*)]", " ".join(results))
    return max((math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes), default=0)
