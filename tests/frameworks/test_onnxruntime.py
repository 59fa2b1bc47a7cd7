"""What a node of the domain `ophost` can do, and what is refused when its model is loaded."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper
from onnx.numpy_helper import from_array

import ophost
import ophost.onnxruntime
from onnx_support import fails, load, load_with, model, node, run
from support import MODEL_OPS, OPS, assert_same, constant_manifest, floats, save_plugin

X = floats(2, 3)
WEIGHT = np.float32([1, 2, 3])
NOISE = np.random.default_rng(0)


@pytest.fixture(scope="module")
def daemon(_own_environment):
    with ophost.connect(plugins=[OPS, MODEL_OPS]) as owner:
        yield owner.address


@pytest.fixture
def host(daemon):
    with ophost.connect(daemon) as connection:
        yield connection


def assert_as_onnx(host, op, standard, inputs, outputs="y"):
    """Both nodes are in one model, where each of ours feeds one of ONNX Runtime's."""
    names = outputs.split(",")
    nodes = [op, standard, *(helper.make_node("Identity", [y], [f"our_{y}"]) for y in names)]
    declared = dict.fromkeys([*(f"our_{y}" for y in names), *standard.output])
    results = run(host, nodes, declared, **inputs)
    for ours, theirs in zip(results[: len(names)], results[len(names) :], strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("names", ["x,scale,bias", "x,scale", "x,scale,"])
def test_layer_norm_is_onnx_runtimes_with_and_without_its_bias(host, dtype, names):
    shapes = {"x": (4, 5, 70), "scale": (5, 70), "bias": (5, 70)}
    inputs = {x: NOISE.normal(size=shapes[x]).astype(dtype) for x in names.split(",") if x}
    attrs = {"axis": 1, "epsilon": 0.25}
    standard = helper.make_node("LayerNormalization", [*inputs], ["z"], **attrs)
    assert_as_onnx(host, node("layer_norm", names, **attrs), standard, inputs)


def test_several_outputs_of_different_dtypes(host):
    inputs = {"x": NOISE.normal(size=(3, 50)).astype("float32"), "k": np.int64([4])}
    standard = helper.make_node("TopK", ["x", "k"], ["v", "i"], largest=0)
    assert_as_onnx(host, node("top_k", "x", "a,b", k=4, largest=0), standard, inputs, "a,b")


def test_the_op_decides_a_size_in_each_run(host):
    session = load(host, node("positives"), {"x": ("float32", ["n"])})
    for size in 5000, 0, 3, 1, 5000:
        x = NOISE.normal(size=size).astype("float32")
        assert_same(session.run(None, {"x": x})[0], x[x > 0])


def test_a_hook_reads_the_shape_from_an_input(host):
    session = load(host, node("zeros", "shape"), {"shape": ("int64", ["rank"])})
    for shape in (2, 300), (4,), (1, 0, 2):
        assert_same(session.run(None, {"shape": np.int64(shape)})[0], np.zeros(shape, "int64"))


def test_the_model_gives_a_shape_or_a_dtype_that_the_op_leaves_open(host):
    [y] = run(host, node("count_up", ""), {"y": ("int64", [3, 2])})
    assert_same(y, np.arange(6).reshape(3, 2))
    with fails("count_up", "must declare its shape"):
        load(host, node("count_up", ""), {})
    code = """#include <ophost/op.h>
        int cast(oph_context *c, const oph_tensor *x, oph_tensor *y)
        { *(DTYPE_Y *)y->data = *(const float *)x->data; return 0; }"""
    types = {"types": {"T": ["int32", "float64"]}, "inputs": {"x": "float32[1]"}}
    host.define({"code": code, "ops": {"cast": types | {"outputs": {"y": "T[1]"}}}})
    for dtype in "float64", "int32":
        [y] = run(host, node("cast"), {"y": (dtype, None)}, x=np.float32([2.5]))
        assert_same(y, np.array([2.5]).astype(dtype))


@pytest.mark.parametrize(
    "dtype", ["float16", "float64", "int8", "int16", "int64", "uint16", "uint64", "bool"]
)
def test_each_dtype_arrives_as_it_is(host, dtype):
    x = floats(3, 100).astype(dtype)
    assert_same(run(host, node("copy"), x=x)[0], x)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn", "float8_e5m2fnuz", "int4"])
def test_dtypes_that_numpy_lacks_have_the_same_bits_on_both_sides(host, dtype):
    x = np.float32([1, -2, 3]).astype(getattr(ml_dtypes, dtype))
    if dtype != "int4":  # which ONNX Runtime's operators do not take as "any"
        [y] = load(host, node("raw"), {}, constants={"x": x}).run(None, {})
        assert_same(y, host.ops.raw(x))
    widen = helper.make_node("Cast", ["y"], ["z"], to=onnx.TensorProto.FLOAT)
    [z] = load(host, [node("same"), widen], {}, constants={"x": x}).run(None, {})
    assert z.tolist() == [1, -2, 3]


def test_lists_of_tensors(host):
    a, b = floats(2, 400), floats(1, 400) + 0.5
    assert_same(run(host, node("concat", "a,b,a"), a=a, b=b)[0], np.concatenate([a, b, a]))
    parts = run(host, node("split", "x", "a,b,c", sizes=[1, 0, 299]), x=floats(300))
    for part, expected in zip(parts, np.split(floats(300), [1, 1]), strict=True):
        assert_same(part, expected)


def test_strings(host):
    words = np.array([["ab", ""], ["né\0e", "x" * 1000]], object)
    [loud] = run(host, node("shout"), x=words)
    assert loud.tolist() == [[text.decode() for text in row] for row in host.ops.shout(words)]
    assert loud[0, 0].startswith("AB")
    assert run(host, node("shout"), x=np.empty((0, 2), object))[0].shape == (0, 2)
    assert run(host, node("total_length", "a,b"), a=words, b=words[0])[0] == 1009


def test_a_node_may_leave_out_an_optional_output(host):
    x = np.float32([3, 1, 2])
    assert run(host, node("extremes", "x", "least,most"), x=x) == [1, 3]
    assert run(host, node("extremes", "x", "least"), x=x) == [1]
    assert run(host, node("extremes", "x", "least,"), x=x) == [1]


def test_an_op_that_writes_to_its_input_gets_a_copy(host):
    nodes = [node("bump"), node("bump_all", "x,y", "a,b"), node("spoil", "x", "c")]
    x = floats(1000)
    y, a, b, _ = run(host, nodes, dict.fromkeys("yabc"), x=x)
    for result, added in (x, 0), (y, 1), (a, 1), (b, 2):
        assert_same(result, floats(1000) + added)


def test_fortran_order_is_the_ops_own_affair(host):
    x = floats(20, 30)
    y, stored = run(host, node("columns", "x", "y,stored"), x=x)
    assert_same(y, np.ascontiguousarray(host.ops.columns(x)[0]))
    assert_same(stored, x.ravel("F"))


def test_each_node_has_a_state_of_its_own(host):
    nodes = [node("tally", "", "a"), node("tally", "", "b", step=10), node("tally", "", "c")]
    session = load(host, nodes, {}, dict.fromkeys("abc"))
    assert [session.run(None, {}) for _ in range(2)] == [[1, 10, 1], [2, 20, 2]]


def test_scalar_attributes(host):
    [y] = run(host, node("echo", "", count=2**40, flag=1, ratio=0.5, label="née"))
    assert y.tolist() == [2**40, 1, 0.5, 4]
    assert run(host, node("echo", "", count=-1))[0].tolist() == [-1, 0, np.inf, 4]
    assert run(host, node("echo", "", count=0, ratio=3))[0][2] == 3
    assert run(host, node("echo", "", count=0, ratio=from_array(np.array(0.1))))[0][2] == 0.1


@pytest.mark.parametrize(
    ("name", "value", "spelt"),
    [
        ("bools", [True, False], [1, 0]),
        ("bools", [False, True], np.array([False, True])),
        ("ints", [3, -(2**40)], [3, -(2**40)]),
        ("ints", [7], np.int32([7])),
        ("ints", [], np.int64([])),
        ("floats", [0.5, -2.0], [0.5, -2.0]),
        ("floats", [1.0, 2.0], [1, 2]),
        ("strs", ["a", "", "né"], ["a", "", "né"]),
        ("strs", ["a", "", "né"], np.array(["a", "", "né"], object)),
        ("rows", [[1, 2], [3, 4]], np.int64([[1, 2], [3, 4]])),
        ("rows", [[1], [], [2, 3]], "[[1], [], [2, 3]]"),
    ],
    ids=str,
)
def test_list_attributes(host, name, value, spelt):
    spelt = from_array(spelt) if isinstance(spelt, np.ndarray) else spelt
    [text] = run(host, node("describe_lists", "", **{name: spelt}))
    assert text.item().encode() == host.ops.describe_lists(**{name: value}).item()
    assert text.item().encode() != host.ops.describe_lists().item()


def test_an_empty_list_is_not_the_default(host):
    empty = node("describe_lists", "")
    empty.attribute.append(helper.make_attribute("ints", [], attr_type=onnx.AttributeProto.INTS))
    assert run(host, empty)[0].item().encode() == host.ops.describe_lists(ints=[]).item()


def test_ops_that_the_host_has_defined_or_compiled(host, daemon):
    padded = constant_manifest("answer", 42)
    padded["code"] += "\n/* é */" * 3000
    host.define(padded)
    assert run(host, node("answer", "")) == [42]
    host.compile(
        "@kernel\n"
        "def pick(x, at):\n"
        "    out = output_tensor(at.shape, x.dtype)\n"
        "    for i in range(at.shape[0]):\n"
        "        out[i] = x[at[i]]\n"
        "    return out\n"
    )
    [y] = run(host, node("pick", "x,at"), x=np.float64([5, 6, 7]), at=np.int32([2, 0]))
    assert_same(y, np.float64([7, 5]))
    with ophost.connect(daemon) as other:
        other.define(constant_manifest("answer", 7))
        sessions = [load(each, node("answer", ""), {}) for each in (host, other)]
        assert [session.run(None, {}) for session in sessions] == [[42], [7]]


def test_shapes_are_inferred_with_the_names_of_their_dimensions(host):
    def shapes(op, **inputs):
        declared = {name: ("float32", shape) for name, shape in inputs.items()}
        return [output.shape for output in load(host, op, declared).get_outputs()]

    assert shapes(node("top_k", "x", "a,b", k=2, axis=1), x=["b", "n", 7]) == [["b", 2, 7]] * 2
    assert shapes(node("swap", "a,b", "c,d"), a=["p", "q"], b=[3]) == [[3], ["p", "q"]]
    assert shapes(node("layer_norm", "x,s,"), x=["b", "d"], s=[8]) == [["b", 8]]
    for [[size]] in shapes(node("positives"), x=["n"]), shapes(node("concat", "x,x"), x=["n"]):
        assert isinstance(size, str) and size != "n"


def test_an_absent_input_keeps_its_place(host):
    code = """#include <ophost/op.h>
        int absent(oph_context *c, const oph_tensor *a, const oph_tensor *b, const oph_tensor *x,
                   oph_tensor *y)
        { for (int i = 0; i < oph_size(y); i++) ((float *)y->data)[i] = !a + 2 * !b; return 0; }"""
    absent = {"type": "float32[*]", "optional": True}
    op = {"inputs": {"a": absent, "b": absent, "x": "float32[N]"}, "outputs": {"y": "float32[N]"}}
    host.define({"code": code, "ops": {"absent": op}})
    inputs = {"x": WEIGHT, "other": X}
    for names, expected in (",other,x", 1), ("other,,x", 2), (",,x", 3):
        session = load(host, node("absent", names), inputs)
        assert session.get_outputs()[0].shape == [3]
        assert session.run(None, inputs)[0].tolist() == [expected] * 3


def test_a_node_in_a_branch(host):
    branches = {
        f"{branch}_branch": model(node("scale", "x,w", branch, factor=factor), {}).graph
        for branch, factor in (("then", 2.0), ("else", 3.0))
    }
    choose = helper.make_node("If", ["flag"], ["y"], **branches)
    session = load(host, choose, {"x": X, "w": WEIGHT, "flag": np.array(True)})
    for flag, factor in (True, 2), (False, 3):
        [y] = session.run(None, {"x": X, "w": WEIGHT, "flag": np.array(flag)})
        assert_same(y, X * WEIGHT * factor)


EMPTY_GRAPH = model(helper.make_node("Constant", [], ["c"], value_int=1), {}).graph


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (node("sofmax"), ["sofmax", "not a registered"]),
        (node("top_k", "x", "a,b"), ["the_node", "top_k", '"k"']),
        (
            node("top_k", "x", "a,b", k=1.5),
            ["the_node", "top_k", '"k" has type float, expected int'],
        ),
        (node("top_k", "x", "a,b", k=[1]), ['"k" has type list[int], expected int']),
        (node("top_k", "x", "a,b", k=4), ["the_node", "top_k", "k <= N"]),
        (node("top_k", "x", "a,b", k=1, largest=2), ['"largest"', "0 and 1"]),
        (node("softmax", axis=2), ["softmax", "axis"]),
        (node("softmax", axis="last"), ['"axis" has type str, expected int']),
        (node("softmax", axis=from_array(np.int8(1))), ['"axis"', "int8"]),
        (node("softmax", axis=EMPTY_GRAPH), ['"axis"', "expected int"]),
        (node("softmax", axes=0), ["the_node", "softmax", '"axes"', 'did you mean "axis"']),
        (node("softmax", Axis=0), ['"Axis"']),
        (node("softmax", aixs=[0.5]), ['"aixs"']),
        (node("softmax", epsilon=0.1), ["softmax", 'unknown attribute "epsilon"']),
        (node("softmax", time_out=1), ['"time_out"']),
        (node("softmax", timeout=-1), ['"timeout"', "above 0"]),
        (node("softmax", device="tpu"), ["softmax", "tpu"]),
        (node("layer_norm", "x,w", eps=0.1), ['"eps"', 'did you mean "epsilon"']),
        (node("echo", "", count=1, label="a\0b"), ['"label"', "NUL"]),
        (node("describe_lists", "", rows="[[1], 2"), ['"rows"']),
        (node("softmax", "whole"), ["the_node", "softmax", "int32"]),
        (node("layer_norm", "x,wide"), ["layer_norm"]),
        (node("layer_norm", "x"), ["the_node", "layer_norm", "input size 1"]),
        (node("top_k", k=1), ["the_node", "top_k", "output size 1"]),
        (node("softmax", "x,x"), ["the_node", "softmax", "input size 2"]),
        (node("mean_pool", "x,mask"), ["the_node", "mean_pool", '"hidden"', "rank 2"]),
        (node("split", "w", "a,b", sizes=[1, 1, 1]), ["split", "3 items", "has 2"]),
        (node("count_items"), ["count_items", '"xs" is a list']),
        (node("bump_both", "w,w"), ["bump_both", '"a"', "inplace"]),
    ],
)
def test_a_wrong_node_is_refused_as_the_model_loads(host, wrong, words):
    inputs = {"x": X, "w": WEIGHT, "whole": np.int32(X), "wide": np.float64(WEIGHT)}
    inputs["mask"] = np.int64(X)
    outputs = {"y": X} if wrong.op_type in ("count_items", "bump_both") else None
    with fails(*words):
        load(host, wrong, inputs, outputs)


def test_an_output_of_another_dtype_is_refused_as_the_model_loads(host):
    with fails("the_node", "int64"):
        load(host, node("softmax"), {"x": X}, {"y": np.int64(X)})


def test_check_finds_an_attribute_of_any_name(host):
    stray = model(node("softmax", colour=1), {"x": X})
    branch = helper.make_node("If", ["c"], ["y"], then_branch=stray.graph, else_branch=EMPTY_GRAPH)
    for proto in stray, model(branch, {}):
        with pytest.raises(ophost.InvalidArgument, match=r'the_node.*softmax.*"colour".*has axis'):
            ophost.onnxruntime.check(host, proto)
    ophost.onnxruntime.check(host, model([node("softmax", axis=0, timeout=1)], {"x": X}))


def test_a_shape_that_only_a_run_shows_is_refused_then(host):
    session = load(host, node("scale", "x,w"), {"x": ("float32", None), "w": WEIGHT})
    with fails("the_node", "scale", '"weight"'):
        session.run(None, {"x": floats(2, 4), "w": WEIGHT})
    assert_same(session.run(None, {"x": X, "w": WEIGHT})[0], X * WEIGHT)


def test_a_node_of_a_broken_plugin_gets_the_compilers_words(tmp_path):
    broken = constant_manifest("answer", 1) | {"code": "int answer(void) { return no_such_name; }"}
    with ophost.connect(plugins=save_plugin(tmp_path / "broken", broken)) as host:
        with fails("answer", "no_such_name"):
            load(host, node("answer", ""), {}, {"y": np.array(0, "int32")})
        assert run(host, node("softmax"), x=np.float32([1, 1]))[0].tolist() == [0.5, 0.5]


def plain_options(**entries):
    options = onnxruntime.SessionOptions()
    for key, value in entries.items():
        options.add_session_config_entry(f"ophost.{key}", value)
    options.register_custom_ops_library(ophost.onnxruntime.library_path())
    return options


def test_the_daemon_comes_from_an_entry_or_the_environment(daemon, monkeypatch, tmp_path):
    save_plugin(tmp_path / "answer", constant_manifest("answer", 42))
    options = plain_options(plugins=str(tmp_path))
    assert load_with(options, model(node("answer", ""), {})).run(None, {}) == [42]
    monkeypatch.setenv("OPHOST_ADDRESS", daemon)
    session = load_with(plain_options(), model(node("copy"), {"x": X}))
    assert_same(session.run(None, {"x": X})[0], X)


def test_wrong_entries_and_arguments_are_refused(host, tmp_path):
    for entries, words in [
        ({"adress": "x"}, ["ophost.adress", "has only address"]),
        ({"timeout": "soon"}, ["ophost.timeout", "soon"]),
        ({"shared_memory": "yes"}, ["0 or 1"]),
        ({"definitions.0": "[1"}, ["JSON"]),
        ({"address": str(tmp_path), "wait": "0"}, ["unavailable", str(tmp_path)]),
    ]:
        with fails(*words):
            plain_options(**entries)
    late = ophost.onnxruntime.options(host)
    late.add_session_config_entry("ophost.wait", "1")
    with fails("after the library was registered"):
        load_with(late, model(node("copy"), {"x": X}))
    for arguments in {"host": "here"}, {"timeout": 0}, {"timeout": "1"}, {"shared_memory": 1}:
        with pytest.raises(ophost.InvalidArgument, match=next(iter(arguments))):
            ophost.onnxruntime.options(**{"host": host} | arguments)
