import concurrent.futures
import itertools
import os
import shutil
import stat
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

from jaxops import train
from tests.checkpoint.files import in_jaxops, in_tensorflow, restore_v2

STEPS = ("fsync", "link", "replace", "remove", "unlink")


def save(folder, version):
    values = [np.full(version, version), np.full(3, version)]
    return lambda: train.save(folder / "m", ["a", "b"], None, values)


def save_slices(folder, version):
    return lambda: train.save_slices(folder / "m", ["a", "b"], None, [[version], [version]])


def merge(folder, version):
    for name in "ab":
        train.save(folder / name, [name], None, [np.full(version, version)])
    return lambda: train.merge_v2_checkpoints([folder / "a", folder / "b"], folder / "m")


def version_in(folder, library=in_jaxops):
    parts = [restore_v2(library, folder / "m", name, "", np.dtype(np.int64)) for name in "ab"]
    (version,) = set(np.concatenate(parts))
    return version


def call_before_each_step(patch, action):
    for step in STEPS:

        def watched(*args, original=getattr(os, step), **kwargs):  # noqa: B008
            action()
            return original(*args, **kwargs)

        patch.setattr(os, step, watched)


def refuse_links(*_):
    raise OSError("no hard links here")


@pytest.mark.parametrize("library", [in_jaxops, in_tensorflow])
@pytest.mark.parametrize("has_links", [True, False])
@pytest.mark.parametrize(
    ("old", "new"), [*itertools.product([save, merge], repeat=2), (save_slices, save_slices)]
)
def test_the_files_are_whole_at_every_step(tmp_path, monkeypatch, old, new, has_links, library):
    """A copy of the folder is what a process that is killed at that moment leaves."""
    folder, copies = tmp_path / "live", []
    old(folder, 1)()
    replace = new(folder, 2)
    with monkeypatch.context() as patch:
        if not has_links:
            patch.setattr(os, "link", refuse_links)
        call_before_each_step(
            patch, lambda: copies.append(shutil.copytree(folder, tmp_path / str(len(copies))))
        )
        replace()
    versions = [version_in(copy, library) for copy in [*copies, folder]]
    assert versions == sorted(versions)
    assert set(versions) == {1, 2}
    for copy, version in zip(copies, versions, strict=False):
        if new is merge and version == 1:
            assert train.restore(copy / "a", ["a"])[0].tolist() == [2, 2]
        new(copy, 3)()
        assert version_in(copy) == 3
        assert sorted(copy.glob("m*")) == [copy / path.name for path in sorted(folder.glob("m*"))]


@pytest.mark.parametrize("prepare", [save, merge])
def test_an_interrupt_at_any_step_leaves_a_whole_checkpoint(tmp_path, monkeypatch, prepare):
    for failing in itertools.count():
        folder, steps = tmp_path / str(failing), itertools.count()

        def interrupt(failing=failing, steps=steps):
            if next(steps) == failing:
                raise KeyboardInterrupt

        prepare(folder, 1)()
        replace = prepare(folder, 2)
        try:
            with monkeypatch.context() as patch:
                call_before_each_step(patch, interrupt)
                replace()
            break
        except KeyboardInterrupt:
            assert version_in(folder) in (1, 2)
            assert not list(folder.glob("*.partial"))
    assert failing > 10


def test_a_killed_process(tmp_path):
    script = (
        "import itertools, sys, numpy, jaxops\n"
        "for step in itertools.count():\n"
        "    jaxops.train.save(sys.argv[1], ['a', 'b'], None, [numpy.full(10**5, step)] * 2)\n"
        "    print(step, flush=True)\n"
    )
    command = [sys.executable, "-c", script, tmp_path / "m"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        finished = int(process.stdout.readline())
        time.sleep(0.1)
        process.kill()
    assert version_in(tmp_path) >= finished
    assert version_in(tmp_path, in_tensorflow) == version_in(tmp_path)


def test_a_refused_save_or_merge_changes_nothing(tmp_path):
    save(tmp_path, 1)()
    replace = merge(tmp_path, 2)
    (tmp_path / "b.data-00000-of-00001").write_bytes(b"")
    before = sorted(tmp_path.iterdir())
    with pytest.raises(ValueError, match="cut off"):
        replace()
    with pytest.raises(TypeError, match="tensor 'b' must hold strings"):
        train.save(tmp_path / "m", ["a", "b"], None, [2, np.array([None])])
    assert (sorted(tmp_path.iterdir()), version_in(tmp_path)) == (before, 1)


@pytest.mark.parametrize("mode", [0o600, 0o666])
@pytest.mark.parametrize(
    ("old", "new"), [*itertools.product([save, merge], repeat=2), (save_slices, save_slices)]
)
def test_the_mode_is_kept_at_every_step(tmp_path, monkeypatch, old, new, mode):
    def modes(paths):
        return {stat.S_IMODE(path.stat().st_mode) for path in paths if path.suffix != ".lock"}

    old(tmp_path, 1)()
    for path in tmp_path.iterdir():
        path.chmod(mode)
    replace, seen = new(tmp_path, 2), set()
    with monkeypatch.context() as patch:
        call_before_each_step(patch, lambda: seen.update(modes(tmp_path.glob("[.m]*"))))
        replace()
    assert (seen | modes(tmp_path.iterdir()), version_in(tmp_path)) == ({mode}, 2)


@pytest.mark.parametrize("prepare", [save, save_slices, merge])
def test_nothing_is_written_under_a_trace(tmp_path, prepare):
    write = prepare(tmp_path, 1)
    with pytest.raises(TypeError, match="it changes something on the host"):
        jax.jit(write)()
    assert not list(tmp_path.glob("m*"))


def test_saves_to_one_prefix_take_turns(tmp_path):
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda version: save(tmp_path, version)(), range(1, 21)))
    assert version_in(tmp_path) in range(1, 21)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.data-00000-of-00001", "m.index"]
