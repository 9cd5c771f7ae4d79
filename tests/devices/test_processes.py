import socket
import subprocess
import sys
from pathlib import Path

import jaxops as ops


def test_two_processes_share_a_matrix_and_a_table_and_log_once(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    script = Path(__file__).with_name("process.py")
    processes = [subprocess.Popen([sys.executable, script, port, n, tmp_path]) for n in "01"]
    try:
        assert [process.wait(timeout=600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    (event,) = ops.summary.read_events(tmp_path)
    assert event.value.num == 16 * 16
