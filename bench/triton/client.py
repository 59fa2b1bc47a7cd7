"""Starts Triton, and times batches of calls to it when triton_peer.py asks, in lines of JSON.

It runs in Triton's venv, and in namespaces where there is only loopback.
"""

import importlib.util
import json
import os
import queue
import subprocess
import sys
import sysconfig
import time
import traceback
from importlib.metadata import version
from pathlib import Path

import numpy as np
import tritonclient.grpc
import tritonclient.http
from tritonclient.utils import InferenceServerException, shared_memory

from measure import Contender

HOST, HTTP_PORT, GRPC_PORT = "127.0.0.1", 8000, 8001
START_S = 120
HTTP, GRPC, STREAM = "HTTP", "gRPC", "gRPC stream"
INLINE, SHARED, COPIED = "in the message", "shared memory", "copied into shared memory"


def start_server(folder):
    """The server itself: PyTriton's own front would add a hop through a proxy model."""
    home = Path(importlib.util.find_spec("pytriton").origin).parent / "tritonserver"
    backend = folder / "backends" / "python"
    backend.mkdir(parents=True)
    stub = home / "python_backend_stubs" / sysconfig.get_python_version()
    for file in [*(home / "backends" / "python").iterdir(), *stub.iterdir()]:
        (backend / file.name).symlink_to(file)
    libraries = [sysconfig.get_config_var("LIBDIR"), f"{home.parents[1]}/nvidia_pytriton.libs"]
    environment = {
        # The Python backend takes the venv of the first python3 on the PATH.
        "PATH": os.pathsep.join([f"{sys.prefix}/bin", os.environ["PATH"]]),
        "LD_LIBRARY_PATH": os.pathsep.join(libraries),
    }
    command = [
        home / "bin" / "tritonserver",
        f"--model-repository={folder / 'models'}",
        f"--backend-directory={backend.parent}",
        f"--backend-config=python,shm-default-byte-size={128 << 20}",
        f"--http-address={HOST}",
        f"--http-port={HTTP_PORT}",
        f"--grpc-address={HOST}",
        f"--grpc-port={GRPC_PORT}",
        "--allow-metrics=false",
        "--allow-sagemaker=false",
        "--allow-vertex-ai=false",
        "--disable-auto-complete-config",
        "--log-info=false",
    ]
    return subprocess.Popen(command, env=os.environ | environment, stdout=sys.stderr)


def wait_for(server):
    client, deadline = connect(HTTP), time.monotonic() + START_S
    while server.poll() is None and time.monotonic() < deadline:
        try:
            if client.is_server_ready():
                return client
        except (OSError, InferenceServerException):
            pass
        time.sleep(0.05)
    raise RuntimeError(f"tritonserver did not become ready; its exit status is {server.returncode}")


def connect(transport):
    if transport == HTTP:
        return tritonclient.http.InferenceServerClient(f"{HOST}:{HTTP_PORT}")
    return tritonclient.grpc.InferenceServerClient(f"{HOST}:{GRPC_PORT}")


def sender(transport):
    """Gives infer(model, inputs, outputs=), on a connection that stays open."""
    client = connect(transport)
    if transport != STREAM:
        return client.infer
    replies = queue.SimpleQueue()
    client.start_stream(lambda result, error: replies.put(error or result))

    def infer(model, inputs, outputs):
        client.async_stream_infer(model, inputs, outputs=outputs)
        if isinstance(reply := replies.get(), Exception):
            raise reply
        return reply

    return infer


class Case:
    """Inputs of one size, and a registered region that holds them and the output."""

    def __init__(self, client, count):
        self.a, self.b = np.random.default_rng(0).random((2, count), np.float32)
        self.region, size = f"add{count}", 3 * self.a.nbytes
        self._handle = shared_memory.create_shared_memory_region(self.region, self.region, size)
        client.register_system_shared_memory(self.region, f"/{self.region}", size)
        self.shared = shared_memory.get_contents_as_numpy(self._handle, np.float32, (3, count))

    def contender(self, infer, model, transport, mode):
        """Whatever can be made once is."""
        api = tritonclient.http if transport == HTTP else tritonclient.grpc
        a, b, size = self.a, self.b, self.a.nbytes
        inputs = [api.InferInput(name, a.shape, "FP32") for name in "ab"]
        outputs = [api.InferRequestedOutput("c")]
        shared_a, shared_b, shared_c = self.shared

        def inline():
            inputs[0].set_data_from_numpy(a)
            inputs[1].set_data_from_numpy(b)
            return infer(model, inputs, outputs=outputs).as_numpy("c")

        def shared():
            infer(model, inputs, outputs=outputs)
            return shared_c

        def copied():
            shared_a[:], shared_b[:] = a, b
            return shared()

        if mode != INLINE:
            for i, tensor in enumerate(inputs + outputs):
                tensor.set_shared_memory(self.region, size, offset=i * size)
        self.shared[:] = a, b, np.zeros_like(a)
        call = {INLINE: inline, SHARED: shared, COPIED: copied}[mode]
        np.testing.assert_array_equal(call(), a + b, strict=True)
        return Contender("call()", {"call": call})


def main():
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # A /dev/shm of its own is large enough, and goes with the namespace.
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", "/dev/shm"], check=True)
    client = wait_for(start_server(Path(sys.argv[1])))
    senders = {transport: sender(transport) for transport in (HTTP, GRPC, STREAM)}
    cases, contenders = {}, {}
    versions = client.get_server_metadata()["version"], version("nvidia-pytriton")
    print(json.dumps("Triton {}, from nvidia-pytriton {}".format(*versions)), flush=True)
    for line in sys.stdin:
        key = count, model, transport, mode = tuple(json.loads(line))
        if count not in cases:
            cases[count] = Case(client, count)
        if key not in contenders:
            contenders[key] = cases[count].contender(senders[transport], model, transport, mode)
        print(json.dumps(contenders[key].back_to_back()), flush=True)


if __name__ == "__main__":
    # This is the namespace's first process, so the server and its children end with it. An orderly
    # exit would wait for the stream's threads.
    try:
        main()
    except Exception:
        traceback.print_exc()
    os._exit(0)
