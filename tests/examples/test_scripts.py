import os
import re
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from tests.summary.loading import logged

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *options):
    command = [sys.executable, "-W", "error", EXAMPLES / name, *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("devices", ["1", "4"][: 1 + (jax.default_backend() == "cpu")])
def test_the_quantized_gcn_learns_and_logs(tmp_path, devices):
    options = ["--steps", "60", "--logdir", tmp_path, "--devices", devices]
    result = run_example("quantized_gcn.py", *options)
    assert result.returncode == 0, result.stderr
    assert ("entries on each device" in result.stdout) == (devices == "4")
    found = dict(re.findall(r"^(\S+) test accuracy (0\.\d{3})$", result.stdout, re.MULTILINE))
    assert list(found) == ["float", "fake-quant", "int8"]
    assert result.stdout.splitlines()[-1].startswith("int8")
    assert float(found["int8"]) > 0.85
    assert abs(float(found["int8"]) - float(found["fake-quant"])) < 0.005
    assert [step for step, value in logged(tmp_path) if value.tag == "train/loss"] == list(
        range(60)
    )


@pytest.mark.parametrize("name", ["graph_attention.py", "graph_sage.py"])
def test_a_graph_network_learns(tmp_path, name):
    result = run_example(name, "--steps", "60", "--logdir", tmp_path)
    assert result.returncode == 0, result.stderr
    assert (
        float(re.fullmatch(r"test accuracy (0\.\d{3})", result.stdout.splitlines()[-1])[1]) > 0.85
    )


def test_a_missing_file_gets_a_message_and_no_traceback(tmp_path):
    result = run_example("quantized_gcn.py", "--data", tmp_path / "absent.npz")
    assert result.returncode == 2
    assert "absent.npz" in result.stderr
    assert "Traceback" not in result.stderr


def test_the_exported_digits_network_has_the_interpreters_logits(tmp_path):
    result = run_example("int8_to_litert.py", "--output", tmp_path / "m.tflite")
    assert result.returncode == 0, result.stderr
    real, int8, int4 = map(float, re.findall(r"test accuracy (\S+)", result.stdout))
    assert real > 0.97
    assert int8 >= real - 0.005
    assert int4 >= real - 0.015
    assert result.stdout.endswith("logits that differ from JAX's: 0 of 9000\n")


def test_a_saved_model_becomes_an_int8_file_without_tensorflow(tmp_path, monkeypatch):
    for name in ("tensorflow", "keras"):
        (tmp_path / f"{name}.py").write_text(f"raise SystemExit('{name} was imported')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    result = run_example("saved_model_to_litert.py", "--output", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    loaded, tuned, int8 = map(float, re.findall(r"test accuracy (\S+)", result.stdout))
    assert loaded < 0.6 < 0.97 < tuned <= int8 + 0.005
    assert result.stdout.endswith("logits that differ from JAX's: 0 of 4500\n")
