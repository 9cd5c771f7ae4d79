import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxops as ops
from jaxops._src.base import ieee
from jaxops._src.check import case, report

ONLY_JAX_AND_NUMPY = """
import runpy, sys
sys.modules.update(dict.fromkeys(["tensorflow", "optax", "PIL", "tensorboard", "ai_edge_litert"]))
runpy.run_module("jaxops.check", run_name="__main__")
"""


def test_it_passes_with_only_jax_and_numpy():
    command = [sys.executable, "-W", "error", "-c", ONLY_JAX_AND_NUMPY]
    root = Path(__file__).parents[2]
    result = subprocess.run(command, capture_output=True, text=True, check=False, cwd=root)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"jax {jax.__version__}" in result.stdout
    assert all(f"| {subject} |" in result.stdout for subject in report.SUBJECTS)
    assert "[1/" in result.stderr


def test_it_catches_a_division_that_is_a_last_bit_off(monkeypatch, capsys):
    monkeypatch.setattr(ieee, "divide", lambda a, b: a * ieee.rounded(1 / jnp.asarray(b)))
    monkeypatch.setitem(
        report.SUBJECTS, "some", lambda *given: list(report.SUBJECTS["quantization"](*given))[:1]
    )
    jax.clear_caches()
    try:
        assert report.main(ops, ["some"]) == 1
    finally:
        jax.clear_caches()
    assert "- some: fake quant per channel, against NumPy: result 0" in capsys.readouterr().out


def test_it_reports_a_wrong_gradient_and_a_refused_program(monkeypatch, capsys):
    def cases(_, data):
        yield case.Case("frozen", jax.lax.stop_gradient, (data.normal(9),), np.copy)
        yield case.Case("refused", lambda x: x.reshape(2), (data.normal(9),))

    monkeypatch.setitem(report.SUBJECTS, "some", cases)
    assert report.main(ops, ["some"]) == 1
    text = capsys.readouterr().out
    assert "frozen, against NumPy: gradient 0 gives a slope of 0" in text
    assert "refused: TypeError" in text


def test_two_devices_may_differ_in_the_last_bit_unless_a_case_is_exact():
    x = np.float32([1, 2])
    ours, theirs = case.Outcome([x], [x]), case.Outcome([np.nextafter(x, x + 1)], [x * 1.001])
    loose, exact = (case.Case("", np.copy, (x,), exact=flag) for flag in (False, True))
    assert [line.split()[0] for line in case.against_other(loose, ours, theirs)] == ["gradient"]
    assert len(list(case.against_other(exact, ours, theirs))) == 2
