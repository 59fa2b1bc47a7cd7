"""The peers that answer from another process: gRPC on a Unix socket, and iceoryx2."""

import contextlib
import ctypes
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import grpc
import iceoryx2
import numpy as np

from measure import Contender

ANY_SIZE = "grpc.max_receive_message_length", -1


class Message(ctypes.Structure):
    _fields_ = (("values", ctypes.c_float * 32),)


@contextlib.contextmanager
def _serving(serve, folder):
    """Yields a pipe to serve(folder, pipe), which says when it is ready and ends on None."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve, args=(folder, theirs), daemon=True)
    process.start()
    theirs.close()
    ours.recv()
    yield ours
    ours.send(None)
    process.join()


def _serve_grpc(folder, pipe):
    def add(request, context):
        a, b = np.frombuffer(request, np.float32).reshape(2, -1)
        return (a + b).tobytes()

    methods = {"Add": grpc.unary_unary_rpc_method_handler(add)}
    server = grpc.server(
        ThreadPoolExecutor(1),
        [grpc.method_handlers_generic_handler("bench", methods)],
        options=[ANY_SIZE],
    )
    server.add_insecure_port(f"unix:{folder}/grpc.sock")
    server.start()
    pipe.send("ready")
    pipe.recv()
    server.stop(None)


@contextlib.contextmanager
def through_grpc(folder, a, b):
    """Raw bytes on an open channel: no protobuf to pay for."""
    options = [("grpc.enable_http_proxy", 0), ("grpc.optimization_target", "latency"), ANY_SIZE]
    with (
        _serving(_serve_grpc, folder),
        grpc.insecure_channel(f"unix:{folder}/grpc.sock", options) as channel,
    ):
        names = {"call": channel.unary_unary("/bench/Add"), "np": np, "a": a, "b": b}
        yield Contender("np.frombuffer(call(a.tobytes() + b.tobytes()), np.float32)", names)


def _iceoryx2_ports(folder, sends, receives):
    """Two publish-subscribe services, as in iceoryx2's own latency benchmark."""
    iceoryx2.set_log_level(iceoryx2.LogLevel.Error)
    config = iceoryx2.config.default()
    config.global_cfg.root_path = iceoryx2.Path.new(f"{folder}/iceoryx2")
    config.global_cfg.prefix = iceoryx2.FileName.new(f"{os.path.basename(folder)}_")
    builder = iceoryx2.NodeBuilder.new().config(config)
    builder = builder.signal_handling_mode(iceoryx2.SignalHandlingMode.Disabled)
    node = builder.create(iceoryx2.ServiceType.Ipc)
    outward, inward = (
        node.service_builder(iceoryx2.ServiceName.new(name))
        .publish_subscribe(Message)
        .open_or_create()
        for name in (sends, receives)
    )
    return node, outward.publisher_builder().create(), inward.subscriber_builder().create()


def _serve_iceoryx2(folder, pipe):
    """Spins only for as many messages as it is told of, so that it takes no CPU from the others."""
    _node, publisher, subscriber = _iceoryx2_ports(folder, "answers", "requests")
    pipe.send("ready")
    while (count := pipe.recv()) is not None:
        for _ in range(count):
            while (request := subscriber.receive()) is None:
                pass
            publisher.send_copy(request.payload().contents)
            request.delete()


@contextlib.contextmanager
def through_iceoryx2(folder, a, b):
    """A bare echo of both inputs with both ends spinning: it adds nothing and makes no array."""
    with _serving(_serve_iceoryx2, folder) as pipe:
        _node, publisher, subscriber = _iceoryx2_ports(folder, "requests", "answers")
        message = Message.from_buffer_copy(a.tobytes() + b.tobytes())

        def round_trip():
            publisher.send_copy(message)
            while (answer := subscriber.receive()) is None:
                pass
            last = answer.payload().contents.values[31]
            answer.delete()
            return last

        yield Contender("round_trip()", {"round_trip": round_trip}, pipe.send).check(float(b[-1]))
