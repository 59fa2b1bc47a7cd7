"""all-MiniLM-L6-v2 in ONNX Runtime with its layer norms in ophost, against the unchanged model."""

import runpy
from pathlib import Path

import numpy as np
import onnxruntime

import ophost
import ophost.onnxruntime
from measure import Contender, print_target, print_times, ratio, sample

EXAMPLE = Path(__file__).parents[2] / "examples/embedding_service"
# Texts, tokens in each, and runs in a round.
CASES = {"One sentence of 12 tokens": (1, 12, 40), "32 texts of 128 tokens": (32, 128, 1)}
UNCHANGED = "unchanged"
SERVED = "add_layer_norm, in shared memory"


def load(model, options=None):
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def sessions(host):
    """Each has ONNX Runtime's defaults: every optimisation, and a spinning thread for each core."""
    convert = runpy.run_path(str(EXAMPLE / "convert.py"))
    path = convert["download"]("onnx/model.onnx")

    def ours(fuse, shared_memory):
        model = convert["optimized"](path)
        convert["move_layer_norms"](model, fuse=fuse)
        assert sum(node.domain == "ophost" for node in model.graph.node) == 13
        options = ophost.onnxruntime.options(host, shared_memory=shared_memory)
        return load(model.SerializeToString(), options)

    return {
        UNCHANGED: load(path),
        SERVED: ours(fuse=True, shared_memory=True),
        "add_layer_norm, with copies": ours(fuse=True, shared_memory=False),
        "bundled layer_norm, in shared memory": ours(fuse=False, shared_memory=True),
    }


def compare(settings, title, loaded, n_texts, n_tokens, n_runs):
    ids = np.random.default_rng(0).integers(1000, 30000, (n_texts, n_tokens))
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": ids * 0}
    [expected] = loaded[UNCHANGED].run(None, inputs)
    measures = {}
    for name, session in loaded.items():
        contender = Contender("run(None, inputs)[0]", {"run": session.run, "inputs": inputs})
        contender.check(expected, 1e-4)
        measures[name] = lambda contender=contender: contender.time(n_runs, n_runs // 8)
    times = sample(measures, settings.rounds)
    print_times(f"all-MiniLM-L6-v2 with 13 layer norms as ops. {title}", times)
    for name in [*loaded][1:]:
        what, figure = f"throughput: {name}", ratio(times[UNCHANGED], times[name])
        if name == SERVED:
            print_target(what, figure, "x", at_least=0.95)
        else:
            print(f"  {what:<58}{figure:>11,.2f}x")


def run(settings):
    with ophost.connect(plugins=[EXAMPLE / "ops"]) as host:
        loaded = sessions(host)
        for title, case in CASES.items():
            compare(settings, title, loaded, *case)
