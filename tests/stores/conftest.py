import os
import tempfile
import uuid

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from moto.server import ThreadedMotoServer
from s3fs import S3FileSystem


@pytest.fixture(scope="package")
def bucket():
    """An S3 on loopback. With these keys, the driver looks for no others."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    settings = dict(
        AWS_ENDPOINT_URL=f"http://localhost:{server.get_host_and_port()[1]}",
        AWS_ACCESS_KEY_ID="test",
        AWS_SECRET_ACCESS_KEY="test",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        no_proxy="localhost",
    )
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(name, value)
        fsspec.filesystem("s3").mkdir("bucket")
        yield "s3://bucket"
    server.stop()


@pytest.fixture
def s3(bucket):
    return f"{bucket}/{uuid.uuid4().hex}"


@pytest.fixture
def memory():
    yield "memory://top"
    MemoryFileSystem.store.clear()
    MemoryFileSystem.pseudo_dirs[:] = [""]


@pytest.fixture(params=["memory", "s3"])
def url(request):
    return request.getfixturevalue(request.param) + "/é x"


@pytest.fixture(autouse=True)
def scratch(tmp_path_factory, monkeypatch):
    """Where writers keep what they have not sent."""
    folder = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


class Network:
    """After `changes_left` more changes they fail: before their effect, or if `is_late`, after."""

    changes_left, is_late, heals, uploaded = float("inf"), False, False, 0

    def mend(self):
        self.changes_left = float("inf")

    def around(self, change, name):
        def call(*arguments, **options):
            self.changes_left -= 1
            fails = self.changes_left == -1 if self.heals else self.changes_left < 0
            if not fails or self.is_late:
                change(*arguments, **options)
                self.uploaded += os.path.getsize(arguments[-2]) if name == "put_file" else 0
            if fails:
                raise RuntimeError("the connection was reset")

        return call


@pytest.fixture
def network(url, monkeypatch):
    network, store = Network(), fsspec.url_to_fs(url)[0]
    for name in ("put_file", "cp_file", "rm_file"):
        if isinstance(store, S3FileSystem):  # Each instance has its own, which serves all threads.
            monkeypatch.setattr(store, name, network.around(getattr(store, name), name))
        else:
            change = network.around(getattr(MemoryFileSystem, name), name)
            monkeypatch.setattr(MemoryFileSystem, name, change)
    return network
