"""A user's machine: a folder outside the checkout, and no settings that lead back to it."""

import contextlib
import json
import os
import subprocess
import tempfile
from pathlib import Path

import msgpack
import pynng
import pytest

PLUGIN = """
code: |
  #include <ophost/op.h>
  int twice(oph_context *ctx, const oph_tensor *x, oph_tensor *y)
  {
      for (int64_t i = 0; i < oph_size(x); i++)
          ((float *)y->data)[i] = 2 * ((const float *)x->data)[i];
      return 0;
  }
ops:
  twice:
    inputs: {x: "float32[N]"}
    outputs: {y: "float32[N]"}
"""


class User:
    """Runs commands in a folder that holds the plugin `twice`."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "twice").mkdir()
        (folder / "twice" / "ophost.yaml").write_text(PLUGIN)
        ours = ("OPHOST_", "PYTHONPATH", "LD_LIBRARY_PATH", "MAKE")
        self.environment = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        self.environment["OPHOST_CACHE"] = str(folder / "cache")

    def run(self, *command, **settings):
        environment = self.environment | {k: str(v) for k, v in settings.items()}
        done = subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    @contextlib.contextmanager
    def serving(self, programs):
        """Runs the daemon from that folder, calls `twice` by nanomsg, and gives its status."""
        with tempfile.TemporaryDirectory(prefix="oph-") as address:  # short enough for nanomsg
            flags = ["--address", address, "--state", "state", "--plugins", "twice"]
            command = [programs / "ophostd", *flags]
            with subprocess.Popen(command, cwd=self.folder, env=self.environment) as daemon:
                try:
                    assert _twice_by_nanomsg(address, b"\0\0\x80\x3f") == b"\0\0\0\x40"
                    status = self.run(programs / "ophost", "status", "--json", "--address", address)
                    yield json.loads(status)
                finally:
                    daemon.terminate()


def _twice_by_nanomsg(address, data):
    x = {"dtype": "float32", "shape": [1], "data": data}
    with pynng.Req0(recv_timeout=60_000, reconnect_time_min=10) as peer:
        peer.dial(f"ipc://{address}/control.sock", block=False)
        peer.send(msgpack.packb({"call": "execute", "op": "twice", "inputs": [x]}))
        reply = msgpack.unpackb(peer.recv())
    assert "error" not in reply
    return reply["outputs"][0]["data"]


def _folder(variable):
    assert variable in os.environ, f"${variable} is not set: run `make test-install`"
    return Path(os.environ[variable])


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture
def package():
    """Finds the one file that `make wheel deb` left for a pattern."""

    def find(pattern):
        [path] = _folder("OPHOST_TEST_DIST").glob(pattern)
        return path

    return find


@pytest.fixture
def build_folder():
    return _folder("OPHOST_TEST_BUILD")
