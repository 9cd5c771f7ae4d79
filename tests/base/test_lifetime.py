import gc
import subprocess
import sys

from jaxops._src.base import lifetime

PROGRAM = """
import gc, multiprocessing, os, sys
from jaxops._src.base import lifetime

class Owner:
    def __init__(self, name):
        file = open(os.path.join(sys.argv[1], name), "wb")
        file.write(b"buffered")
        file.leave_to_parent = file.raw.close
        lifetime.finish_with(self, file, lambda: (file.write(b", finished"), file.close()))

kept = [Owner("parent")]

def child():
    kept[:] = [Owner("child")]
    gc.collect()

process = multiprocessing.get_context("fork").Process(target=child)
process.start()
process.join()
"""


def test_a_file_is_finished_when_its_owner_is_collected_in_a_cycle(tmp_path):
    def owner(): ...

    file = (tmp_path / "file").open("wb")
    owner.itself, owner.file = owner, file
    lifetime.finish_with(owner, file, lambda: (file.write(b"finished"), file.close()))
    del owner
    gc.collect()
    assert (tmp_path / "file").read_bytes() == b"finished"


def test_each_process_finishes_its_own_files_and_no_others(tmp_path):
    subprocess.run([sys.executable, "-c", PROGRAM, tmp_path], check=True, timeout=120)
    found = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    assert found == {"parent": b"buffered, finished", "child": b"buffered, finished"}
