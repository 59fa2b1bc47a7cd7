"""A peer written from docs/protocol.md alone, with stock pynng and msgpack and none of our code."""

import contextlib
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import sysconfig
import tempfile
import uuid
from pathlib import Path

import ml_dtypes
import msgpack
import numpy as np
import pynng
import pytest

from support import (
    OPS,
    PATIENCE_S,
    assert_same,
    constant_manifest,
    floats,
    save_plugin,
    wait_until,
)

MANUAL = Path(__file__).parents[2] / "docs/protocol.md"
MODEL_OPS = Path(__file__).parents[1] / "gateway/model"
MIB = 1 << 20


class Peer:
    def __init__(self, address):
        self.socket = pynng.Req0(recv_timeout=PATIENCE_S * 1000, reconnect_time_min=10)
        self.socket.recv_max_size = 0
        self.socket.dial(f"ipc://{address}/control.sock", block=False)

    def send(self, call, **fields):
        self.socket.send(msgpack.packb({"call": call, **fields}))

    def receive(self):
        return msgpack.unpackb(self.socket.recv())

    def ask(self, call, **fields):
        self.send(call, **fields)
        return self.receive()

    def execute(self, op, *inputs, **fields):
        return self.ask("execute", op=op, inputs=inputs, **fields)


class Daemon:
    """The installed ophostd, serving the test ops."""

    def __init__(self, cleanup, *flags):
        self.cleanup = cleanup
        # pytest's own folders are too long for nanomsg.
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="oph-")))
        self.address = folder / "a"
        program = Path(sysconfig.get_path("scripts"), "ophostd")
        self.command = [program, "--address", self.address, "--state", folder / "s"]
        self.command += ["--plugins", OPS, *flags]
        self.start()

    def start(self):
        self.process = self.cleanup.enter_context(subprocess.Popen(self.command))
        self.cleanup.callback(self.process.kill)
        peer = self.peer()
        wait_until(lambda: peer.ask("status")["ready"])

    def peer(self):
        peer = Peer(self.address)
        self.cleanup.enter_context(peer.socket)
        return peer

    def subscriber(self):
        events = pynng.Sub0(topics=b"", recv_timeout=PATIENCE_S * 1000)
        self.cleanup.enter_context(events).dial(f"ipc://{self.address}/events.sock", block=True)
        return events

    def file(self, name, dtype, count):
        return np.memmap(self.address / "shm" / name, dtype, "w+", shape=count)


class Hold:
    """A request for the op `hold`, which runs until the test lets it go."""

    def __init__(self, daemon, **fields):
        name = uuid.uuid4().hex
        self.flags = daemon.file(name, "int32", 2)
        inputs = [shared(name, "int32", [2]), inline(floats(3))]
        self.request = {"call": "execute", "op": "hold", "inputs": inputs, **fields}

    def start(self, peer):
        peer.send(**self.request)
        wait_until(lambda: self.flags[0])

    def let_go(self):
        """From now on, flags[0] shows whether the op has started again."""
        self.flags[:] = [0, 1]


@pytest.fixture
def start_daemon():
    with contextlib.ExitStack() as cleanup:
        yield lambda *flags: Daemon(cleanup, *flags)


@pytest.fixture
def daemon(start_daemon):
    return start_daemon()


@pytest.fixture
def peer(daemon):
    return daemon.peer()


def inline(array):
    return {"dtype": array.dtype.name, "shape": array.shape, "data": array.tobytes()}


def shared(name, dtype, shape, offset=0):
    return {"dtype": dtype, "shape": shape, "shm": name, "offset": offset}


def arrays(reply):
    assert "error" not in reply
    return [np.frombuffer(y["data"], y["dtype"]).reshape(y["shape"]) for y in reply["outputs"]]


def assert_error(reply, code, part):
    assert reply["error"].keys() == {"code", "message"}
    assert reply["error"]["code"] == code, reply
    assert part in reply["error"]["message"]


def marks(peer):
    return {"id": uuid.uuid4().hex, "epoch": peer.ask("status")["epoch"]}


def next_event(events):
    event = msgpack.unpackb(events.recv())
    assert isinstance(event.pop("time"), float)
    assert event.keys() == {"event", "plugin", "version", "message"}
    return event


def test_the_example_in_the_manual_runs(daemon):
    [example] = re.findall(r"^```python\n(.*?)^```", MANUAL.read_text(), re.M | re.S)
    environment = os.environ | {"OPHOST_ADDRESS": str(daemon.address)}
    printed = subprocess.check_output([sys.executable, "-c", example], env=environment, text=True)
    assert printed.splitlines() == re.findall(r"^print.*  # (.*)", example, re.M)
    assert not list((daemon.address / "shm").iterdir())


def test_a_plain_socket_can_be_a_peer(daemon):
    request = b"\x80\0\0\x07" + msgpack.packb({"call": "status"})
    with socket.socket(socket.AF_UNIX) as plain:
        plain.connect(str(daemon.address / "control.sock"))
        plain.sendall(bytes.fromhex("00 53 50 00 00 30 00 00"))
        assert plain.recv(8, socket.MSG_WAITALL) == bytes.fromhex("00 53 50 00 00 31 00 00")
        plain.sendall(struct.pack(">BQ", 1, len(request)) + request)
        kind, size = struct.unpack(">BQ", plain.recv(9, socket.MSG_WAITALL))
        reply = plain.recv(size, socket.MSG_WAITALL)
    assert (kind, reply[:4]) == (1, request[:4])
    assert msgpack.unpackb(reply[4:])["pid"] == daemon.process.pid


def test_inline_tensors_keep_their_dtype_and_shape(peer):
    version = peer.ask("describe", op="copy")["version"]
    for dtype in ["bool", "int16", "complex128"]:
        for shape in [(), (0,), (2, 0), (3, 500)]:
            x = floats(*shape).astype(dtype)
            reply = peer.execute("copy", inline(x))
            assert_same(*arrays(reply), x)
            assert reply.keys() == {"version", "outputs"} and reply["version"] == version


def test_attributes_optional_inputs_and_open_shapes_reach_the_op(peer):
    x, w = floats(2, 3), floats(3)
    for bias in [[], [None]]:
        reply = peer.execute("scale", inline(x), inline(w), *bias, attrs={"factor": 2})
        assert_same(*arrays(reply), x * w * 2)
    attrs = {"count": -3, "flag": True, "ratio": 0.5, "label": "é"}
    reply = peer.execute("echo", attrs=attrs, device="cpu", timeout=float("inf"))
    assert arrays(reply)[0].tolist() == [-3, 1, 0.5, 2]
    reply = peer.execute("count_up", outputs=[{"shape": [2, 2]}])
    assert arrays(reply)[0].tolist() == [[0, 1], [2, 3]]


def test_shared_and_inline_tensors_mix_and_only_the_output_is_written(daemon, peer):
    frame = daemon.file("frame", "float32", 16)
    frame[:] = floats(16)
    a, b = shared("frame", "float32", [2, 2], offset=4), inline(-floats(3))
    reply = peer.execute("swap", a, b, outputs=[{"shm": "frame", "offset": 32, "size": 12}, None])
    assert reply["outputs"] == [
        shared("frame", "float32", [3], offset=32),
        {"dtype": "float32", "shape": [2, 2], "data": frame[1:5].tobytes()},
    ]
    assert frame.tolist() == [*range(8), 0, -1, -2, *range(11, 16)]


def test_a_shared_tensor_may_be_larger_than_any_message(daemon, peer):
    x, y = (daemon.file(name, "float32", 8 * MIB) for name in "xy")
    x[:] = floats(8 * MIB)
    reply = peer.execute("copy", shared("x", "float32", [8 * MIB]), outputs=[{"shm": "y"}])
    assert reply["outputs"] == [shared("y", "float32", [8 * MIB])]
    assert (x == y).all()


def test_max_reply_lets_a_large_output_come_back_inline(peer):
    x = floats(MIB)
    assert_error(peer.execute("copy", inline(x)), "limit_exceeded", "did not run")
    assert_same(*arrays(peer.execute("copy", inline(x), max_reply=5 * MIB)), x)
    assert_error(peer.execute("copy", inline(floats(2 * MIB))), "limit_exceeded", "8388608")


def test_the_files_of_earlier_calls_do_not_use_up_the_quota(start_daemon):
    daemon = start_daemon("--max-shared-memory", "4")
    peer = daemon.peer()
    for name in "abc":
        daemon.file(name, "uint8", 3 * MIB)[0] = ord(name)
        reply = peer.execute("ends", shared(name, "uint8", [3 * MIB]))
        assert arrays(reply)[0].tolist() == [3 * MIB, ord(name), 0]
    reply = peer.execute("ends", inline(np.ones(2 * MIB, "uint8")))
    assert arrays(reply)[0].tolist() == [2 * MIB, 1, 1]
    reply = peer.execute("copy", shared("a", "uint8", [1]), outputs=[{"shm": "b"}])
    assert_error(reply, "limit_exceeded", "--max-shared-memory")


def test_nor_do_they_take_the_room_of_an_output_whose_size_the_op_decides(start_daemon):
    daemon = start_daemon("--max-shared-memory", "4", "--plugins", MODEL_OPS)
    peer = daemon.peer()
    daemon.file("large", "uint8", 7 * MIB // 2)
    arrays(peer.execute("ends", shared("large", "uint8", [7 * MIB // 2])))
    daemon.file("x", "uint8", MIB // 2)[5] = 9
    assert arrays(peer.execute("nonzero", shared("x", "uint8", [MIB // 2])))[0].tolist() == [[5, 9]]


def test_the_small_dtypes_of_the_manual_travel_as_it_says(start_daemon):
    peer = start_daemon("--plugins", MODEL_OPS).peer()
    names = set(re.findall(r"`(float[48]_\w+|u?int4)`", MANUAL.read_text()))
    assert names == set(peer.ask("describe", op="same")["schema"]["types"]["T"])
    for name in names:
        data = np.array([1, 2, 4, 0], getattr(ml_dtypes, name)).view("uint8")
        data = data[:3] if "8" in name else data[::2] | data[1::2] << 4
        x = {"dtype": name, "shape": [3], "data": data.tobytes()}
        assert peer.execute("same", x)["outputs"] == [x]


def test_a_list_may_have_a_file_for_each_item_up_to_the_limit(start_daemon):
    daemon = start_daemon("--plugins", MODEL_OPS)
    peer, end = daemon.peer(), inline(np.array(0, "uint8"))
    for i in range(129):
        daemon.file(str(i), "uint8", 1)[0] = i
    items = [shared(str(i), "uint8", [1]) for i in range(129)]
    assert_error(peer.execute("join", items, end), "limit_exceeded", "at most 128 files")
    assert arrays(peer.execute("join", items[1:], end))[0].tolist() == [*range(1, 129), 0]


def test_the_calls_that_look_have_the_keys_of_the_manual(peer):
    def keys(text):
        return set(text.split())

    reply = peer.ask("infer", op="softmax", inputs=[{"dtype": "float32", "shape": [None, 8]}])
    assert reply == {"outputs": [{"dtype": "float32", "shape": [None, 8]}]}
    reply = peer.ask("infer", op="copy", inputs=[{"dtype": "int8"}])
    assert reply == {"outputs": [{"dtype": "int8", "shape": None}]}

    op, listed, status = peer.ask("describe", op="echo"), peer.ask("list"), peer.ask("status")
    assert op.keys() == keys("name id plugin version schema error") and op["error"] is None
    assert op["schema"].keys() == keys("name id doc types inputs outputs attrs")
    assert op["schema"]["attrs"][0] == {"name": "count", "type": "int"}
    assert op["schema"]["attrs"][2] == {"name": "ratio", "type": "float", "default": "inf"}
    assert listed.keys() == keys("ops plugins") and op in listed["ops"]
    assert listed["plugins"][0].keys() == keys("name origin path version state error ops")
    assert status.keys() == keys(
        "ready epoch release pid address private state cache threads connections plugins workers "
        "sandbox gateway building"
    )
    assert status["sandbox"].keys() == keys("mode in_force lacking landlock_abi")
    assert status["gateway"].keys() == keys("state pid restarts error")

    peer.execute("copy", inline(floats(1)))
    assert [(row["op"], row["calls"]) for row in peer.ask("stats")["ops"]] == [("copy", 1)]


def test_each_error_has_its_code_and_leaves_the_socket_usable(daemon, peer):
    daemon.file("f", "float32", 4)
    (daemon.address / "shm/link").symlink_to("f")
    x = shared("f", "float32", [2])
    for fields, code, part in [
        ({"call": "dance"}, "not_found", "dance"),
        ({"call": "evaluate"}, "invalid_argument", '"op" is unknown'),
        ({"op": "nothing"}, "not_found", "nothing"),
        ({"input": [x]}, "invalid_argument", '"input" is unknown'),
        ({"inputs": [x, x]}, "invalid_argument", "input"),
        ({"outputs": []}, "invalid_argument", "output"),
        ({"attrs": {"factor": 1}}, "invalid_argument", "factor"),
        ({"device": "cuda"}, "invalid_argument", "cuda"),
        ({"inputs": [inline(floats(4)) | {"data": b"abc"}]}, "invalid_argument", "expected 16"),
        ({"inputs": [x | {"shape": [1] * 33}]}, "limit_exceeded", "rank 33"),
        ({"inputs": [x | {"shm": "missing"}]}, "not_found", "missing"),
        ({"inputs": [x | {"shm": "../shm/f"}]}, "invalid_argument", "directly in"),
        ({"inputs": [x | {"shm": "link"}]}, "invalid_argument", "symbolic link"),
        ({"inputs": [x | {"offset": 2}]}, "invalid_argument", "multiple of 4"),
        ({"inputs": [x | {"offset": 12}]}, "invalid_argument", "has 16"),
        ({"outputs": [{"shm": "f", "offset": 4}]}, "invalid_argument", "overlaps inputs[0]"),
        ({"outputs": [{"shm": "f", "offset": 8, "size": 4}]}, "invalid_argument", "size is 4"),
    ]:
        reply = peer.ask(**{"call": "execute", "op": "copy", "inputs": [x]} | fields)
        assert_error(reply, code, part)
    assert_error(peer.execute("misbehave", attrs={"how": "fail"}), "op_failed", "out of luck")
    assert_error(peer.execute("misbehave", attrs={"how": "refuse"}), "invalid_argument", "not like")
    for garbage in [b"", b"\xc1", msgpack.packb([]), msgpack.packb({"call": "list"}) + b"\0"]:
        peer.socket.send(garbage)
        assert_error(peer.receive(), "invalid_argument", "msgpack map")
    assert arrays(peer.execute("copy", x))[0].tolist() == [0, 0]


def test_a_plugins_life_is_published(daemon, peer, tmp_path):
    events = daemon.subscriber()
    path = str(save_plugin(tmp_path / "late", constant_manifest("answer", 42)))
    loaded = peer.ask("load", path=path)
    assert loaded.keys() == {"plugins", "files"}
    assert [file["path"] for file in loaded["files"]] == [f"{path}/ophost.yaml"]
    about = {"plugin": "late", "version": loaded["plugins"][0]["version"], "message": None}
    assert next_event(events) == {"event": "loaded", **about}
    assert arrays(peer.execute("answer")) == [42]

    save_plugin(tmp_path / "late", constant_manifest("answer", "undeclared_name"))
    refused = peer.ask("load", path=path)
    assert_error(refused, "build_error", "undeclared_name")
    error = refused["plugins"][0]["error"]
    assert next_event(events) == {"event": "build_failed", **about, "message": error}
    assert peer.ask("describe", op="answer")["error"] == error
    assert arrays(peer.execute("answer")) == [42]

    assert peer.ask("unload", plugin="late") == {}
    assert next_event(events) == {"event": "removed", **about}
    assert_error(peer.execute("answer"), "not_found", "answer")


def test_a_read_only_daemon_refuses_changes(start_daemon, tmp_path):
    peer = start_daemon("--read-only").peer()
    path = save_plugin(tmp_path / "late", constant_manifest("answer", 42))
    assert_error(peer.ask("load", path=str(path)), "invalid_argument", "read-only")
    assert_error(peer.ask("unload", plugin="late"), "invalid_argument", "read-only")


def test_one_peers_slow_or_crashing_op_leaves_the_others_alone(daemon, peer):
    events, bystander, slow = daemon.subscriber(), daemon.peer(), Hold(daemon)
    slow.start(bystander)
    assert_same(*arrays(peer.execute("copy", inline(floats(5)))), floats(5))

    assert_error(peer.execute("misbehave", attrs={"how": "segfault"}), "op_crashed", "SIGSEGV")
    event = next_event(events)
    assert (event["event"], event["plugin"]) == ("crashed", "testing_ops")
    assert "SIGSEGV" in event["message"]

    stuck = Hold(daemon, timeout=2)
    stuck.start(peer)
    assert_error(peer.receive(), "timeout", "hold")
    assert next_event(events)["event"] == "stopped"

    assert_same(*arrays(peer.execute("copy", inline(floats(5)))), floats(5))
    slow.let_go()
    assert_same(*arrays(bystander.receive()), floats(3))
    assert not slow.flags[0]


def test_a_call_waits_its_turn_no_longer_than_its_timeout(start_daemon):
    daemon = start_daemon("--gateway-calls", "1")
    holder, peer, slow = daemon.peer(), daemon.peer(), Hold(daemon)
    slow.start(holder)
    assert_error(peer.execute("copy", inline(floats(1)), timeout=0.05), "timeout", "did not run")
    assert peer.ask("status")["ready"]
    peer.send("execute", op="copy", inputs=[inline(floats(2))])
    slow.let_go()
    assert_same(*arrays(peer.receive()), floats(2))


def test_copies_of_a_request_get_the_first_reply(daemon, peer):
    other, once = daemon.peer(), Hold(daemon, **marks(peer))
    once.start(peer)
    other.send(**once.request)
    once.let_go()
    reply = peer.receive()
    assert_same(*arrays(reply), floats(3))
    assert reply["epoch"] == once.request["epoch"]
    assert other.receive() == other.ask(**once.request) == reply
    assert_error(other.ask(**once.request, timeout=9), "invalid_argument", "different request")
    assert not once.flags[0]


@pytest.mark.parametrize("victim", ["gateway", "daemon"])
@pytest.mark.parametrize("is_marked", [True, False], ids=["id and epoch", "plain"])
def test_after_a_restart_only_a_plain_request_runs_again(daemon, peer, victim, is_marked):
    before = peer.ask("status")
    request = Hold(daemon, **(marks(peer) if is_marked else {}))
    request.start(peer)
    first_worker = int(request.flags[0])
    gateway = before["gateway"]["pid"]
    assert gateway > 1
    if victim == "gateway":
        os.kill(gateway, signal.SIGKILL)
    else:
        os.kill(gateway, signal.SIGSTOP)  # or it might report the worker's end before its own
        daemon.process.kill()
        daemon.process.wait()
        daemon.start()

    # The REQ socket reconnects, and sends its request again by itself.
    if not is_marked:
        wait_until(lambda: request.flags[0] != first_worker)
        request.let_go()
        assert_same(*arrays(peer.receive()), floats(3))
        return
    reply = peer.receive()
    assert_error(reply, "state_lost", "may have run")
    assert request.flags[0] == first_worker
    assert reply["epoch"] != before["epoch"]
    request.let_go()
    reply = peer.ask(**request.request | {"id": "another", "epoch": reply["epoch"]})
    assert_same(*arrays(reply), floats(3))


def test_a_drain_is_published_and_lets_the_running_call_finish(daemon, peer):
    events, slow = daemon.subscriber(), Hold(daemon)
    slow.start(peer)
    daemon.process.terminate()
    assert next_event(events)["event"] == "draining"
    slow.let_go()
    assert_same(*arrays(peer.receive()), floats(3))
    assert daemon.process.wait(PATIENCE_S) == 0
