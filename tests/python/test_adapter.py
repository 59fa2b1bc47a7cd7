"""`ophost adapter` writes a module that calls the op, and that mypy can check callers against."""

import importlib.util
import inspect
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ophost
from support import assert_same, floats

PROGRAM = Path(ophost.__file__).parent / "bin/ophost"
OPS = Path(__file__).parent / "adapter_ops"
NAMES = ["scale", "class", "list", "_swap", "measure", "layer_norm"]

GOOD_CALLS = """
from typing import Any

import numpy as np
import ophost
from numpy.typing import NDArray
from typing_extensions import assert_type

from for__swap import x_swap
from for_class import class_
from for_list import list_
from for_measure import measure
from for_scale import scale

class Foreign:
    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0

x = np.ones(2, np.float32)
assert_type(scale(x, factor=3, timeout=1), NDArray[Any])
assert_type(scale(Foreign(), bias=x), Any)
assert_type(class_(x, None, x, lambda__=1, self=2), NDArray[Any])
assert_type(list_(pads=[1], weights=(1, 2.5), names=["a"], blocks=[[1], (2,)]), NDArray[Any])
assert_type(
    x_swap([x, x], x, out=(None, None, ophost.SKIP)),
    tuple[list[NDArray[Any]], Any, NDArray[Any] | None],
)
measure(["a", b"b"], x)
"""
BAD_CALLS = [
    "scale()",
    "scale(2.0)",
    "scale(x, factor='2')",
    "scale(x, facter=2)",
    "scale(x, x, 2.0)",
    "class_(x, None, x)",
    "list_(pads=[1.5])",
    "list_(names='ab')",
    "x_swap(x, x)",
]


def run(*words):
    return subprocess.run([PROGRAM, "adapter", *words], capture_output=True, text=True)


@pytest.fixture(scope="module")
def served():
    with ophost.connect(plugins=OPS) as host:
        yield host


@pytest.fixture(scope="module")
def folder(served, tmp_path_factory):
    folder = tmp_path_factory.mktemp("adapters")
    for name in NAMES:
        done = run(name, "--address", served.address, "-o", folder / f"for_{name}.py")
        assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    return folder


def load(folder, op):
    """The module's one function."""
    spec = importlib.util.spec_from_file_location(f"for_{op}", folder / f"for_{op}.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    [name] = module.__all__
    return getattr(module, name)


def test_mypy_passes_the_modules_and_right_calls_and_finds_each_wrong_one(folder):
    (folder / "calls.py").write_text(GOOD_CALLS + "\n".join(BAD_CALLS))
    report = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "."], cwd=folder, capture_output=True, text=True
    ).stdout
    first = GOOD_CALLS.count("\n") + 1
    faults = set(re.findall(r"^(\S+):(\d+): error", report, re.M))
    assert faults == {("calls.py", str(first + i)) for i in range(len(BAD_CALLS))}, report


def test_it_calls_the_op_with_inputs_attributes_and_options(folder, served):
    scale, x = load(folder, "scale"), floats(3)
    assert_same(scale(x, host=served), x * 2)
    assert_same(scale(bias=x, x=x, factor=3, host=served), x * 4)
    out = np.empty_like(x)
    assert scale(x, out=out, timeout=30, host=served) is out
    assert_same(out, x * 2)
    with pytest.raises(ophost.InvalidArgument, match="bias"):
        scale(x, floats(2), host=served)
    assert "Multiplies by a factor." in scale.__doc__


def test_without_a_host_it_connects_once(folder, served, monkeypatch):
    monkeypatch.setenv("OPHOST_ADDRESS", served.address)
    scale = load(folder, "scale")
    assert_same(scale(floats(2)), floats(2) * 2)
    monkeypatch.setenv("OPHOST_ADDRESS", str(folder))
    assert_same(scale(floats(3)), floats(3) * 2)
    scale.__globals__["_default_host"]().close()


def test_a_bound_op_stands_in_for_the_host_unless_its_attributes_would_be_lost(folder, served):
    scale, x = load(folder, "scale"), floats(3)
    precise = served.op("scale").using(precise=True)
    assert_same(scale(x, host=precise), x * 2)
    assert precise.version is not None
    for wrong in (served.op("scale", factor=3), served.op("softmax")):
        with pytest.raises(ophost.InvalidArgument, match="expected scale with no attributes"):
            scale(x, host=wrong)


def test_keywords_and_taken_names_are_changed_and_reach_their_places(folder, served):
    function = load(folder, "class")
    assert function.__name__ == "class_"
    one, two, three = (np.array(value) for value in (1, 2, 3))
    assert function(one, None, three, self=8, host=served).tolist() == [1, 0, 3, 4, 5, 6, 7, 8]
    named = {"lambda__": 40, "lambda_": 50, "x_op": 60, "None_": 70, "self": 80}
    result = function(in_=one, host_=two, out_=three, **named, host=served)
    assert result.tolist() == [1, 2, 3, 40, 50, 60, 70, 80]


def test_the_doc_stays_text(folder, served):
    doc = served.op("class").schema["doc"]
    assert "SystemExit" in doc
    assert load(folder, "class").__doc__.replace("\n    ", "\n").startswith(doc + "\n")
    assert (folder / "for_class.py").read_text().replace("\n", "").isprintable()


def test_defaults_are_the_schemas(folder, served):
    function = load(folder, "list")
    parameters = inspect.signature(function).parameters
    defaults = {name: parameter.default for name, parameter in list(parameters.items())[:10]}
    assert repr(defaults) == repr(
        {
            "flag": True,
            "count": -(2**63),
            "tiny": 5e-324,
            "limit": -math.inf,
            "str": '" + __import__("os").abort() + "\\\n😀',
            "flags": (False,),
            "pads": (1, -2),
            "weights": (1.0, 0.1, math.inf),
            "names": ("a", 'b "c'),
            "blocks": ((1,), ()),
        }
    )
    assert_same(function(host=served), served.ops.list())


def test_lists_in_place_outputs_and_strings(folder, served):
    a, b, total = floats(2), floats(2) + 10, floats(2)
    (first, second), same, count = load(folder, "_swap")([a, b], total, host=served)
    assert_same(first, b)
    assert_same(second, a)
    assert same is total
    assert (total.tolist(), count) == ([10, 13], 2)

    lengths = np.zeros(2, np.int64)
    assert load(folder, "measure")(["abc", b"d"], lengths, host=served) is None
    assert lengths.tolist() == [3, 1]


def test_it_prints_without_a_file_and_keeps_the_file_when_it_fails(folder):
    module = (folder / "for_layer_norm.py").read_text()
    assert run("layer_norm", "--plugins", OPS).stdout == module
    failed = run("layer_nrom", "--plugins", OPS, "-o", folder / "for_layer_norm.py")
    assert failed.returncode == 1
    assert "layer_nrom" in failed.stderr
    assert (folder / "for_layer_norm.py").read_text() == module
