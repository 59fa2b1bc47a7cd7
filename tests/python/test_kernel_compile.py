"""Host.compile: what it finds of a function, what it names the op, and where errors point."""

import functools
import linecache
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import ophost
from kernel_support import assert_agrees, run_file
from ophost import kernel as marked
from support import assert_same, floats

X = floats(5)
SOURCE = """import ophost

@ophost.kernel
def shift(x):
    y = output_tensor(x.shape, x.dtype)
    for i in range(len(x)):
        y[i] = x[i] + 1
    return y
"""


def scaler(factor):
    @marked
    def scaled(x):
        y = output_tensor(x.shape, x.dtype)
        for g in grid(x.shape):
            y[g] = x[g] * factor
        return y

    return scaled


def test_helpers_and_constants_come_from_wherever_they_are(host, tmp_path):
    library = "STEP = 100\ndef shift(x, by=STEP):\n\treturn exp(0) * x + by + STEP\nSTEP = 1000\n"
    imported = run_file(tmp_path / "library.py", library)["shift"]
    STEP, tenth, byte, huge, yes = (
        -3,
        np.float32(0.1),
        np.uint8(200),
        np.uint64(2**64 - 1),
        np.True_,
    )
    low, undefined, gain = -float("inf"), np.float16("nan"), 2

    def exp(x):
        return x + STEP

    # fmt: off
    def everything(x, gain: float = gain * np.float32(
            1.25), on=gain > 1):
        """The text of this
 is not all indented."""
        y = output_tensor((9,), "float64")
        y[0] = imported(x[1])
        y[1] = exp(x[1])
        y[2] = tenth * 3
        y[3] = byte + byte
        y[4] = huge
        y[5] = yes + yes
        y[6] = low
        y[7] = undefined
        y[8] = gain if on else 0
        return y
    # fmt: on

    gain = 0
    expected = np.array([1101, -2, tenth * 3, 144, 2.0**64, 1, low, np.nan, 2.5])
    assert_agrees(ophost.kernel(everything)(X), expected)
    assert_agrees(host.compile(everything)(X), expected)


def test_an_op_is_never_replaced_by_a_namesake(host):
    with ThreadPoolExecutor(2) as pool:
        twice, thrice = pool.map(host.compile, [scaler(2), scaler(3)])
    assert_same(twice(X), 2 * X)
    assert_same(thrice(X), 3 * X)
    first, second = sorted([twice.name, thrice.name])
    assert first == "scaled" and re.fullmatch("scaled_[0-9a-f]+", second)
    assert_same(pickle.loads(pickle.dumps(thrice))(X), 3 * X)


def test_a_kernel_hides_no_op_of_the_catalogue(host):
    softmax = host.ops.softmax
    assert_same(host.compile(SOURCE.replace("shift", "softmax"))(X), X + 1)
    assert softmax(X).sum() == pytest.approx(1)


def test_the_same_kernel_is_defined_once(host, monkeypatch):
    ops = [host.compile(scaler(factor)) for factor in (2, 3)]
    monkeypatch.setattr(host, "define", pytest.fail)
    assert [host.compile(scaler(factor)) for factor in (2, 3)] == ops


def test_a_kernel_may_have_an_intrinsics_name(host):
    op = host.compile(SOURCE.replace("shift", "floor").replace("x[i] + 1", "floor(x[i] / 2)"))
    assert_same(op(X), X // 2)


def test_text_may_be_indented_and_have_any_line_ends(host):
    text = "\ufeff" + "".join(f"    {line}\r\n" for line in ["# é", *SOURCE.splitlines()])
    op = host.compile(text)
    assert op.name == "shift"
    assert_same(op(X), X + 1)


def test_a_notebooks_cell_can_be_run_again(host, monkeypatch):
    names, ops = {}, []
    for count in (1, 2):  # as IPython keeps and runs a cell, here with `def` on its first line
        cell = SOURCE[SOURCE.index("def") :].replace("+ 1", f"+ {count}")
        file = f"<ipython-input-{count}-0>"
        monkeypatch.setitem(linecache.cache, file, (len(cell), None, cell.splitlines(True), file))
        exec(compile(cell, file, "exec"), names)
        ops.append(host.compile(names["shift"]))
    assert [op(X)[0] for op in ops] == [1, 2]


def test_an_edit_after_the_import_is_not_compiled(host, tmp_path):
    source = SOURCE.replace("+ 1", "+ one()") + "def one():\n    return 1\n"
    shift = run_file(tmp_path / "edited.py", source)["shift"]
    (tmp_path / "edited.py").write_text(source.replace("+ one", "- one").replace("n 1", "n 22"))
    assert_same(host.compile(shift)(X), X + 1)


def test_an_edit_before_the_decorator_is_noticed(host, tmp_path):
    source = SOURCE.replace("@ophost.kernel", "")
    shift = run_file(tmp_path / "edited.py", source)["shift"]
    (tmp_path / "edited.py").write_text(source.replace("+ 1", "+ 22"))
    with pytest.raises(ophost.InvalidArgument, match=r'edited\.py no longer holds .* "shift"'):
        host.compile(shift)


def test_what_has_no_source_is_refused(host):
    names = {}
    exec(SOURCE, names)
    for kernel, words in [
        (names["shift"], 'kept no source for "shift"'),
        (lambda x: x, "a lambda cannot be compiled"),
        (functools.partial(scaler(2)), "has type partial"),
        ("kernels.py", r"has 0 functions under @kernel.*use load\(\)"),
        (SOURCE + SOURCE.replace("shift", "other"), "has 2 functions"),
    ]:
        with pytest.raises(ophost.InvalidArgument, match=words):
            host.compile(kernel)


def test_a_wrapper_is_not_taken_for_the_kernel_inside(host):
    inner = scaler(2)

    @functools.wraps(inner)
    def outer(x):
        return -inner(x)

    with pytest.raises(ophost.BuildError, match='"inner" is a kernel'):
        host.compile(outer)


def assert_points_at(error, file, text, culprit):
    [number] = [n for n, line in enumerate(linecache.getlines(file), 1) if line.strip() == text]
    column = linecache.getline(file, number).index(culprit) + 1
    assert f"{file}:{number}:{column}: " in str(error)
    assert re.search(rf"{re.escape(text)}\n *\^", str(error))


def test_an_error_has_its_place_in_the_users_file(host):
    def helper(x):
        return 1 + undeclared

    @marked(
        compile_attrs={"over": "several lines"},
    )
    def looping(x):
        while x[0] > 0:
            x[0] -= 1
        return x

    def calling(x):
        x[0] = helper(x[0])
        return x

    def reading(x):
        x[0] = 2 * X[0]
        return x

    for kernel, text, culprit in [
        (looping, "while x[0] > 0:", "while"),
        (calling, "return 1 + undeclared", "undeclared"),
        (reading, "x[0] = 2 * X[0]", "X"),
    ]:
        with pytest.raises(ophost.BuildError) as caught:
            host.compile(kernel)
        assert_points_at(caught.value, __file__, text, culprit)


def test_an_error_in_a_text_has_its_place_and_leaves_the_name_free(host):
    with pytest.raises(ophost.BuildError, match="<string>:7:23: "):
        host.compile(SOURCE.replace("+ 1", "+ z"))
    with pytest.raises(ophost.BuildError, match="<string>:6:"):
        host.compile(SOURCE.replace("len(x)):", "len(x))"))
    assert host.compile(SOURCE).name == "shift"


def test_reg_info_limits_the_dtypes(host):
    rows = [(("int32", "DefaultFormat"),) * 2, (("float16", "DefaultFormat"),) * 2]
    op = host.compile(ophost.kernel(scaler(2), reg_info={"op_name": "", "dtype_format": rows}))
    assert_same(op(np.int32([4])), np.int32([8]))
    with pytest.raises(ophost.InvalidArgument, match="float32"):
        op(X)


def test_compile_attrs_change_the_version(daemon):
    versions = set()
    for attrs in None, {"level": "é\n"}:
        with ophost.connect(daemon) as host:
            op = host.compile(ophost.kernel(scaler(2), compile_attrs=attrs))
            assert_same(op(X), 2 * X)
            versions.add(op.version)
    assert len(versions) == 2
