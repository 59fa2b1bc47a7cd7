"""Serves embeddings over HTTP: POST /embed with {"texts": [...]} gives {"embeddings": [...]}."""

import argparse
import json
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tokenizers
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import ophost
import ophost.onnxruntime

MAX_TOKENS = 256
MAX_TEXTS = 256
MAX_BODY_BYTES = 1 << 20
DEADLINE_S = 10  # for each op's call


def tokenize(tokenizer: Any, texts: list[str]) -> dict[str, np.ndarray]:
    """The model's inputs, padded to the longest text."""
    encodings = tokenizer.encode_batch(
        texts, padding=tokenizers.Padding(), truncation=tokenizers.Truncation(MAX_TOKENS)
    )
    ids = np.array([encoding.ids for encoding in encodings], np.int64)
    mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def read_texts(body: bytes) -> list[str]:
    request = json.loads(body)
    texts = request.get("texts") if isinstance(request, dict) else None
    if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
        raise ValueError('expected {"texts": ["a text", ...]}')
    if not 0 < len(texts) <= MAX_TEXTS:
        raise ValueError(f"got {len(texts)} texts, expected 1 to {MAX_TEXTS}")
    "".join(texts).encode()  # refuses a lone surrogate
    return texts


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port: int, folder: Path, host: ophost.Host) -> None:
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        options = ophost.onnxruntime.options(host, timeout=DEADLINE_S, shared_memory=True)
        self.session = onnxruntime.InferenceSession(
            folder / "model.onnx", options, providers=["CPUExecutionProvider"]
        )
        super().__init__(("127.0.0.1", port), Handler)


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_POST(self) -> None:
        status, answer = self.embed()
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def embed(self) -> tuple[HTTPStatus, dict[str, object]]:
        try:
            size = int(self.headers.get("Content-Length", 0))
            if not 0 <= size <= MAX_BODY_BYTES:
                raise ValueError(f"got {size} bytes, expected at most {MAX_BODY_BYTES}")
            body = self.rfile.read(size)
            if self.path != "/embed":
                return HTTPStatus.NOT_FOUND, {"error": "the only path is /embed"}
            texts = read_texts(body)
        except (ValueError, RecursionError) as error:
            return HTTPStatus.BAD_REQUEST, {"error": str(error)}
        try:
            [embeddings] = self.server.session.run(None, tokenize(self.server.tokenizer, texts))
        except (Fail, InvalidArgument) as error:  # such as an op's crash; the session is still good
            return HTTPStatus.INTERNAL_SERVER_ERROR, {"error": str(error)}
        return HTTPStatus.OK, {"embeddings": embeddings.tolist()}

    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """ONNX Runtime logs the failures."""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="from convert.py")
    parser.add_argument("--address", required=True, help="the daemon's")
    parser.add_argument("--port", type=int, default=8080, help="on loopback; 0 for any")
    args = parser.parse_args()
    with ophost.connect(args.address) as host, Server(args.port, args.folder, host) as server:
        print(f"serving http://127.0.0.1:{server.server_port}/embed", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
