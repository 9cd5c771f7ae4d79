import contextlib
import io
import json
import re
import subprocess
import sys
import time
import urllib.parse
import urllib.request

import jax
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, ImageSequence

TAG = "größe/of it"


@contextlib.contextmanager
def served(logdir):
    """Starts TensorBoard on loopback, and gives a function that fetches its data."""
    options = ["--logdir", logdir, "--host", "127.0.0.1", "--port", "0", "--load_fast", "false"]
    command = [sys.executable, "-m", "tensorboard.main", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            addresses = (re.search(r"http://127\.0\.0\.1:\d+", line) for line in server.stderr)
            address = next(filter(None, addresses))[0]
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def fetch(route, **query):
                url = f"{address}/data/plugin/{route}?{urllib.parse.urlencode(query)}"
                with opener.open(url, timeout=60) as response:
                    return response.read()

            yield fetch
        finally:
            server.kill()


def test_each_plugin_serves_what_compiled_code_logged(writer, tmp_path):
    @jax.jit
    def log(x, step):
        writer.scalar(f"{TAG} s", x.sum(), step)
        writer.histogram(f"{TAG} h", x, step)
        writer.image(f"{TAG} i", x, step)
        writer.audio(f"{TAG} a", x[0], step)
        writer.text(f"{TAG} t", "é <script>", step)
        writer.tensor("whole", x, step)
        writer.figure(f"{TAG} f", Figure((1, 1)), step)
        writer.video(f"{TAG} v", x.reshape(3, 2, 1, 1), step, fps=30)
        writer.pr_curve(f"{TAG} p", x, x / 2, step)
        writer.embedding(f"{TAG} e", x / 3, step, labels=["a\tb\n", " "])
        writer.hparams({"rate": x[0, 0], "rule": "adam"}, metrics=["loss"], run=step)
        writer.scalar("loss", x.sum(), step, run=step)

    log(np.ones((2, 3), np.float32), 4)
    writer.close()
    plugins = ["scalars", "histograms", "distributions", "images", "audio", "text", "pr_curves"]
    with served(tmp_path) as fetch:
        deadline = time.monotonic() + 60
        wanted = [("scalars", "4"), *((plugin, ".") for plugin in plugins)]
        while not all(json.loads(fetch(f"{plugin}/tags")).get(run) for plugin, run in wanted):
            assert time.monotonic() < deadline
            time.sleep(0.2)

        def first(plugin, suffix):
            return json.loads(fetch(f"{plugin}/{plugin}", run=".", tag=f"{TAG} {suffix}"))[0]

        def blob(route, entry):
            return fetch(route, **dict(urllib.parse.parse_qsl(entry["query"])))

        assert first("scalars", "s")[1:] == [4, 6]
        assert sum(count for _, _, count in first("histograms", "h")[2]) == 6
        assert first("distributions", "h")[1] == 4
        assert blob("images/individualImage", first("images", "i")).startswith(b"\x89PNG")
        assert blob("audio/individualAudio", first("audio", "a")).startswith(b"RIFF")
        assert "é &lt;script&gt;" in first("text", "t")["text"]
        assert blob("images/individualImage", first("images", "f")).startswith(b"\x89PNG")

        video = Image.open(io.BytesIO(blob("images/individualImage", first("images", "v"))))
        assert [frame.info["duration"] for frame in ImageSequence.Iterator(video)] == [30, 40, 30]
        (curve,) = json.loads(fetch("pr_curves/pr_curves", run=".", tag=f"{TAG} p"))["."]
        assert (curve["step"], curve["thresholds"][-1], curve["true_positives"][-1]) == (4, 0.5, 6)

        points = dict(run=".", name=f"{TAG} e at step 4")
        assert fetch("projector/tensor", **points) == np.full(6, 1 / 3, "f").tobytes()
        assert fetch("projector/metadata", **points) == b'a\\tb\\n\n" "\n'

        request = json.dumps(dict(allowedStatuses=["STATUS_UNKNOWN"], sliceSize=9))
        (group,) = json.loads(fetch("hparams/session_groups", request=request))["sessionGroups"]
        assert (group["name"], group["hparams"]) == ("4", {"rate": 1, "rule": "adam"})
        assert [(x["name"]["tag"], x["value"]) for x in group["metricValues"]] == [("loss", 6)]
