"""The example service, under load, while its op is edited, broken and crashed."""

import contextlib
import json
import runpy
import shutil
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pytest
import tokenizers

import ophost
from support import PATIENCE_S, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"
SERVICE = EXAMPLES / "embedding_service"
SENTENCES = (EXAMPLES / "minilm/sentences.txt").read_text().splitlines()
BATCHES = [[sentence] for sentence in SENTENCES] + [SENTENCES]
# Each edit changes the op only for this text, so that the load's answers can always be checked.
PROBE, PROBE_TOKENS = ["word " * 75], 77
N_CLIENTS = 4

pytestmark = pytest.mark.timeout(600)  # the first run downloads the model


class Answer(NamedTuple):
    status: int
    body: dict
    start: float
    end: float


class Service(NamedTuple):
    url: str
    source: Path
    host: ophost.Host

    def post(self, body, path=""):
        start = time.monotonic()
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            reply = direct.open(self.url + path, body, timeout=PATIENCE_S)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            return Answer(reply.status, json.load(reply), start, time.monotonic())

    def embed(self, texts):
        return self.post(json.dumps({"texts": texts}).encode())

    def plugin(self):
        return next(each for each in self.host.status()["plugins"] if each["name"] == "layer_norm")

    def edit(self, statement):
        """Saves the op with a first statement for the probe, and waits for the daemon's verdict."""
        original = (SERVICE / "ops/layer_norm" / self.source.name).read_text()
        anchor = "    if (!shift != !residual)"
        assert anchor in original
        edit = f"if (x->shape[1] == {PROBE_TOKENS}) {{ {statement} }}\n"
        before = self.plugin()
        draft = self.source.parents[2] / "draft"
        draft.write_text(original.replace(anchor, edit + anchor))
        draft.rename(self.source)
        wait_until(lambda: (now := self.plugin()) != before and now["state"] == "serving")


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
            assert process.poll() is None
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    subprocess.run([sys.executable, SERVICE / "convert.py", folder / "model"], check=True)
    return folder


@pytest.fixture(scope="module")
def node_types(folder):
    graph = onnx.load(folder / "model/model.onnx").graph
    return [(node.domain, node.op_type) for node in graph.node]


@pytest.fixture(scope="module")
def service(_own_environment, folder, node_types):
    ops, address = shutil.copytree(SERVICE / "ops", folder / "ops"), folder / "address"
    daemon = shutil.which("ophostd", path=Path(sys.executable).parent) or "ophostd"
    server = [sys.executable, SERVICE / "serve.py", folder / "model", "--port", "0"]
    with (
        running(daemon, "--address", address, "--plugins", ops, "--state", folder / "state"),
        ophost.connect(address, wait=PATIENCE_S) as host,
        running(*server, "--address", address) as process,
    ):
        url = process.stdout.readline().removeprefix("serving ").strip()
        assert url.startswith("http://127.0.0.1:")
        shutil.rmtree(folder / "model")  # so that it cannot be loaded again
        yield Service(url, ops / "layer_norm/add_layer_norm.c", host)


@pytest.fixture(scope="module")
def unchanged():
    """Gives the embeddings of the model as it is published, pooled by NumPy."""
    download = runpy.run_path(str(SERVICE / "convert.py"))["download"]
    session = onnxruntime.InferenceSession(download("onnx/model.onnx"))
    tokenizer = tokenizers.Tokenizer.from_file(str(download("tokenizer.json"))).compile()

    def embed(text):
        [tokens] = tokenizer.encode_batch([text], padding=None, truncation=None)
        ids = np.array([tokens.ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    return lambda texts: np.array([embed(text) for text in texts])


def error_of(answer, expected):
    assert answer.status == 200, answer.body
    assert np.shape(answer.body["embeddings"]) == expected.shape
    return np.abs(answer.body["embeddings"] - expected).max()


def test_every_layer_norm_and_the_pooling_are_ops(node_types):
    ours = [op for domain, op in node_types if domain == "ophost"]
    assert ours == ["add_layer_norm"] * 13 + ["mean_pool"]
    assert [op for _, op in node_types if "Norm" in op or "Reduce" in op] == []


def test_the_embeddings_are_the_unchanged_models(service, unchanged):
    for texts in *BATCHES, ["", "né 中文"], [*SENTENCES, "a long text " * 60] * 2:
        assert error_of(service.embed(texts), unchanged(texts)) < 1e-4
    assert error_of(service.embed(SENTENCES), np.load(EXAMPLES / "minilm/embeddings.npy")) < 1e-4


def test_a_bad_request_is_refused(service):
    for body in b"", b"[", b"[]", b'{"texts": []}', b'{"texts": [1]}', b'{"texts": ["\\ud800"]}':
        assert service.post(body).status == 400
    assert service.post(b"{}", "/more").status == 404


def test_under_load_an_op_is_edited_broken_and_crashed(service, unchanged):
    expected, probe = [unchanged(texts) for texts in BATCHES], unchanged(PROBE)
    answers, crashes, stop = [[] for _ in range(N_CLIENTS)], [], threading.Event()

    def keep_asking(number):
        while not stop.is_set():
            which = (number + len(answers[number])) % len(BATCHES)
            answers[number].append((which, service.embed(BATCHES[which])))

    def let_every_client_ask_again():
        goals = [len(each) + 3 for each in answers]
        wait_until(lambda: all(len(a) >= goal for a, goal in zip(answers, goals, strict=True)))

    def probe_crashes():
        answer = service.embed(PROBE)
        if answer.status != 200:
            crashes.append(answer)
        return answer.status != 200

    with ThreadPoolExecutor(N_CLIENTS) as pool:
        clients = [pool.submit(keep_asking, number) for number in range(N_CLIENTS)]
        try:
            let_every_client_ask_again()
            assert error_of(service.embed(PROBE), probe) < 1e-4

            service.edit("epsilon = 1;")
            wait_until(lambda: error_of(service.embed(PROBE), probe) > 1e-2)
            edited = np.array(service.embed(PROBE).body["embeddings"])
            let_every_client_ask_again()

            service.edit("no_such_name;")
            assert "no_such_name" in service.plugin()["error"]
            let_every_client_ask_again()
            assert error_of(service.embed(PROBE), edited) < 1e-6

            service.edit("*(volatile int *)0 = 1;")
            for _ in range(3):
                wait_until(probe_crashes)
                let_every_client_ask_again()

            service.edit("")
            wait_until(lambda: not probe_crashes())
            let_every_client_ask_again()
        finally:
            stop.set()
        for client in clients:
            client.result()

    assert error_of(service.embed(PROBE), probe) < 1e-4
    for crash in crashes:
        assert crash.status == 500
        assert all(word in crash.body["error"] for word in ("add_layer_norm", "SIGSEGV"))
        assert "bystander" not in crash.body["error"]
    for which, answer in (each for client in answers for each in client):
        if answer.status == 200:
            assert error_of(answer, expected[which]) < 1e-4
        else:
            assert "bystander" in answer.body["error"]
            assert any(answer.start < crash.end and crash.start < answer.end for crash in crashes)
