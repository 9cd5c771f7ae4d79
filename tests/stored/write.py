"""Writes one file of every stored format: `python -m tests.stored.write NEW_FOLDER`.

The folder `0.1.0` is from commit e93b152, and stays as it is. When a format changes, add a folder.
"""

import json
import os
import sys
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

import jaxops as ops
from tests.stored import contents
from tests.stored.contents import MATRIX


def write_events():
    with ops.summary.SummaryWriter("run") as writer:
        writer.scalar("loss", {"train": 0.5}, 2**40)
        writer.histogram("weights", MATRIX, 1)
        writer.image("picture", contents.PIXELS, 2)
        writer.audio("sound", np.float32([0, 1, -1]), 3, sample_rate=8000)
        writer.tensor("ids", contents.TENSORS["ids"], 4)
        writer.text("note", "naïve", 5)
        writer.write(ops.summary.scalar_summary(["rate"], [0.25]), 6)
    next(Path("run").iterdir()).rename("events.out.tfevents.0")
    Path("run").rmdir()


def write_records():
    for compression, name in contents.RECORD_FILES.items():
        with ops.io.TFRecordWriter(name, compression) as writer:
            for example in contents.EXAMPLES:
                writer.write(ops.io.serialize_example(example))
    sequence = ops.io.serialize_sequence_example({"id": 7}, {"steps": [[1.0, 2.0], [3.0, 4.0]]})
    Path("sequence_example").write_bytes(sequence)


def write_checkpoints():
    halves = ["4 3 0,1:-", "4 3 1,3:-"], [MATRIX[:1], MATRIX[1:]]
    for save, name, tensors in (
        (ops.train.save_slices, "v1", contents.TENSORS),
        (ops.train.save, "v2", contents.TENSORS | contents.ONLY_IN_V2),
    ):
        specs = [""] * len(tensors) + halves[0]
        save(name, [*tensors, "sliced", "sliced"], specs, [*tensors.values(), *halves[1]])
    for number, (spec, half) in enumerate(zip(*halves, strict=True)):
        ops.train.save(f"parts/{number}", ["sliced"], [spec], [half])
    ops.train.merge_v2_checkpoints(["parts/0", "parts/1"], "merged")


def write_models():
    ops.lite.export(contents.network, MATRIX[:1], path="exported.tflite")
    model = ops.lite.load("exported.tflite")
    model.save("negated.tflite", jax.tree.map(np.negative, model.params))


def write_positions():
    for name, text in contents.TEXT_FILES.items():
        Path(name).write_bytes(text)
    positions = {}
    for name, (make, count) in contents.READERS.items():
        reader, iterator = make(), ops.data.make_iterator(make())
        for _ in range(count):
            next(reader), next(iterator)
        positions[name] = reader.serialize_state().decode()
        positions[f"iterator of {name}"] = ops.data.serialize_iterator(iterator).item().decode()
    numbers, batches = ops.data.make_iterator([5, 6, 7]), contents.grain_batches()
    next(numbers), next(batches)
    positions["iterator of a list"] = ops.data.serialize_iterator(numbers).item().decode()
    positions["grain"] = batches.get_state()
    Path("positions.json").write_text(json.dumps(positions, indent=1))


def write_serialized():
    a = contents.sparse_matrix()
    strings = [ops.io.serialize_tensor(tensor).item() for tensor in contents.TENSORS.values()]
    strings += [*ops.io.serialize_sparse(a), *ops.io.serialize_many_sparse(a).flat]
    with ops.io.TFRecordWriter("tensors.tfrecord") as writer:
        for string in strings:
            writer.write(string)


def write_pytrees():
    trees = jax.device_put(contents.pytrees())
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(Path("orbax").absolute(), trees)
    Path("orbax/commit_success.txt").write_text("")  # It would name this machine's folder.
    jax.config.update("jax_traceback_in_locations_limit", 0)
    exported = jax.export.export(jax.jit(lambda trees: trees))(trees)
    Path("identity.exported").write_bytes(exported.serialize())


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    write_events()
    write_records()
    write_checkpoints()
    write_models()
    write_positions()
    write_serialized()
    write_pytrees()
