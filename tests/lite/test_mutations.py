"""Damaged files, under a cap on memory."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.lite.builtins import computing, drawing, moving, weighted  # noqa: F401 (they register)
from tests.lite.networks import converted, exported, looping, streaming
from tests.lite.test_converted import decoder

BUILTINS = ["unidirectional_sequence_lstm", "svdf", "TFLite_Detection_PostProcess", "fill", "tile"]
BUILTINS += ["resize_bilinear", "one_hot", "average_pool_2d", "AudioSpectrogram", "transpose_conv"]


@pytest.mark.cpu_form
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_mutations_are_refused_or_give_a_model(tmp_path):
    models = [exported(), looping(), streaming("int8")]
    models.append(converted(decoder, (1, 4, 4, 16), mode="sparse float16"))
    models += [drawing.model_of(name, drawing.drawn(name, "xnnpack")[:1])[0] for name in BUILTINS]
    for number, data in enumerate(models):
        (tmp_path / str(number)).write_bytes(data)
    command = [sys.executable, "-m", "tests.lite.mutations", "0", "40", *sorted(tmp_path.iterdir())]
    result = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert result.returncode == 0, result.stderr
    assert 0.2 < int(result.stdout) / (40 * len(models)) < 0.8
