"""Writes all-MiniLM-L6-v2 with its layer norms and its pooling as nodes of the domain `ophost`."""

import argparse
import shutil
import tempfile
from pathlib import Path

import onnx
import onnxruntime
from huggingface_hub import hf_hub_download
from onnx import helper

MODEL = "Xenova/all-MiniLM-L6-v2"
WIDTH = 384


def download(name: str) -> Path:
    return Path(hf_hub_download(MODEL, name))


def optimized(path: Path) -> onnx.ModelProto:
    """ONNX Runtime's fusions come first, since none can see through a node of ours.

    They also gather the nine nodes of each layer norm into one.
    """
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    with tempfile.TemporaryDirectory() as folder:
        options.optimized_model_filepath = f"{folder}/model.onnx"
        onnxruntime.InferenceSession(
            path,
            options,
            providers=["CPUExecutionProvider"],
            disabled_optimizers=["SkipLayerNormFusion", "EmbedLayerNormFusion"],
        )
        return onnx.load(options.optimized_model_filepath)


def move_layer_norms(model: onnx.ModelProto, *, fuse: bool = True) -> None:
    """Makes each an add_layer_norm, or without `fuse` the bundled layer_norm."""
    graph = model.graph
    makers = {name: node for node in graph.node for name in node.output}
    weights = {tensor.name for tensor in graph.initializer}
    norms = [node for node in graph.node if node.op_type == "LayerNormalization"]
    normalized = {norm.output[0] for norm in norms}

    def addends(name: str, wanted: set[str]) -> tuple[str, str] | None:
        """Where `name` is a sum with one of `wanted`: the other addend, and that one."""
        if makers[name].op_type != "Add" or not wanted & {*makers[name].input}:
            return None
        other, found = sorted(makers[name].input, key=wanted.__contains__)
        return other, found

    for norm in norms:
        total, scale, bias = norm.input
        inputs = [total, scale, bias]
        outer = addends(total, normalized) if fuse else None
        if outer and (inner := addends(outer[0], weights)):
            inputs = [inner[0], scale, bias, inner[1], outer[1]]
            graph.node.remove(makers[total])
            graph.node.remove(makers[outer[0]])
        [epsilon] = [attr.f for attr in norm.attribute if attr.name == "epsilon"]
        op = "add_layer_norm" if fuse else "layer_norm"
        norm.CopyFrom(
            helper.make_node(op, inputs, norm.output, norm.name, domain="ophost", epsilon=epsilon)
        )
    model.opset_import.append(helper.make_opsetid("ophost", 1))


def add_pooling(model: onnx.ModelProto) -> None:
    """The model then gives an embedding of unit length for each text."""
    graph = model.graph
    inputs = [graph.output.pop().name, "attention_mask"]
    graph.node.append(helper.make_node("mean_pool", inputs, ["embedding"], "pool", domain="ophost"))
    graph.output.append(
        helper.make_tensor_value_info("embedding", onnx.TensorProto.FLOAT, ["batch_size", WIDTH])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets model.onnx and tokenizer.json")
    folder = parser.parse_args().folder
    model = optimized(download("onnx/model.onnx"))
    move_layer_norms(model)
    add_pooling(model)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    shutil.copyfile(download("tokenizer.json"), folder / "tokenizer.json")


if __name__ == "__main__":
    main()
