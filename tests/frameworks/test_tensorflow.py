"""Ops and fused functions in TensorFlow: eagerly and traced, with shapes, gradients and faults."""

import numpy as np
import pytest

import ophost
from bridge_support import PLUGINS, SWISH, times
from ophost import graph
from support import assert_same, floats, run_script


@pytest.fixture(scope="module")
def tf():
    """Imported late, so that the tests before these fork a process without its threads."""
    import tensorflow

    return tensorflow


@pytest.fixture(scope="module")
def daemon():
    with ophost.connect(plugins=PLUGINS) as owner:
        yield owner.address


@pytest.fixture
def host(daemon):
    with ophost.connect(daemon) as connection:
        yield connection


@pytest.fixture(params=["eager", "traced"])
def mode(request, tf):
    return tf.function if request.param == "traced" else lambda function: function


@pytest.fixture
def wrap(mode):
    return lambda op, **options: mode(ophost.tensorflow.wrap(op, **options))


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape)


def close(actual, expected):
    np.testing.assert_allclose(actual.numpy(), expected, rtol=1e-5, atol=1e-6, strict=True)


def lstm_cell(gates, c, forget_bias=1.0):
    i, j, f, o = graph.split(gates, 4, axis=1)
    new_c = c * graph.sigmoid(f + forget_bias) + graph.sigmoid(i) * graph.tanh(j)
    return new_c, graph.tanh(new_c) * graph.sigmoid(o)


def test_an_op_takes_tensors_and_attributes(host, wrap, tf):
    affine, x, w = wrap(host.ops.affine), noise(2, 3), noise(3)
    close(affine(tf.constant(x), tf.Variable(w)), x * w * 1.5)
    close(affine(x, w, w, factor=2), x * w * 2 + w)
    values, places = wrap(host.op("top_k", k=1))(tf.constant([[1.0, 5, 2]]))
    assert (values.numpy().tolist(), places.numpy().tolist(), places.dtype) == (
        [[5]],
        [[1]],
        tf.int64,
    )


def test_lists_strings_and_sizes_that_the_op_decides(host, wrap, tf):
    a, b = tf.constant(floats(2, 3)), tf.constant(floats(1, 3))
    close(wrap(host.ops.concat)([a, b]), np.concatenate([a, b]))
    parts = wrap(host.ops.split)(a[0], sizes=[1, 2])
    assert [part.numpy().tolist() for part in parts] == [[0], [1, 2]]
    shout = wrap(host.ops.shout)
    assert shout(tf.constant([b"a\0", b""])).numpy().tolist() == [b"A\0", b""]
    assert shout(tf.constant(b"b\0")).numpy() == b"B\0"
    assert wrap(host.ops.positives)(tf.constant([1.0, -1, 2])).numpy().tolist() == [1, 2]
    assert wrap(host.ops.zeros)(tf.constant([2, 3], tf.int64)).shape == (2, 3)


def test_an_op_writes_to_a_variable_and_never_to_a_tensor(host, wrap, tf):
    bump, both = wrap(host.ops.bump), wrap(host.ops.bump_both)
    x, v, w = tf.zeros(2), tf.Variable([1.0, 2]), tf.Variable([5.0, 6])
    assert (bump(x).numpy().tolist(), x.numpy().tolist()) == ([1, 1], [0, 0])
    bump(v)
    assert v.numpy().tolist() == [2, 3]
    both(v, w)
    assert v.numpy().tolist() == [3, 4] and w.numpy()[0] > 5
    with pytest.raises(tf.errors.InvalidArgumentError, match=r'"a", which must .* tf.Variable'):
        both(x, w)
    with pytest.raises(tf.errors.InvalidArgumentError, match="one variable for two inputs"):
        ophost.tensorflow.wrap(host.ops.bump_both)(v, v)


def test_a_stateful_op_runs_once_for_each_call_in_order(host, mode):
    tally = ophost.tensorflow.wrap(host.ops.tally)

    @mode
    def thrice():
        tally()
        return tally() * 10 + tally()

    assert [int(thrice()) for _ in range(2)] == [23, 56]


def test_a_fused_function_keeps_its_state(host, wrap, tf):
    tally = host.op("tally")
    step = wrap(host.fuse(lambda x: x + tally()))
    assert [step(tf.zeros(2, tf.int64)).numpy().tolist() for _ in range(2)] == [[1, 1], [2, 2]]


def test_static_shapes_come_from_the_schema(host, tf):
    def shapes(op, *specs, **attrs):
        function = tf.function(lambda *x: ophost.tensorflow.wrap(op)(*x, **attrs))
        concrete = function.get_concrete_function(*(tf.TensorSpec(spec) for spec in specs))
        return [(y.dtype.name, y.shape.as_list()) for y in concrete.outputs], concrete

    assert shapes(host.ops.affine, [None, 2, None], [8])[0] == [("float32", [None, 2, 8])]
    assert shapes(host.ops.top_k, [None, 9], k=3)[0] == [
        ("float32", [None, 3]),
        ("int64", [None, 3]),
    ]
    assert shapes(host.ops.positives, [5])[0] == [("float32", [None])]
    found, concrete = shapes(host.fuse(lstm_cell), [None, 12], [None, 3])
    assert found == [("float32", [None, 3])] * 2
    for batch in (1, 5):
        assert concrete(tf.ones((batch, 12)), tf.ones((batch, 3)))[1].shape == (batch, 3)


def gradients(tf, function, *inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        total = sum(tf.reduce_sum(tf.sin(y)) for y in tf.nest.flatten(function(*inputs)))
    return [tf.convert_to_tensor(found) for found in tape.gradient(total, inputs)]


def assert_same_gradients(tf, ours, theirs, *arrays):
    inputs = [*map(tf.constant, arrays)]
    expected = gradients(tf, theirs, *inputs)
    inside = tf.function(lambda *inputs: gradients(tf, ours, *inputs))
    for found in (gradients(tf, ours, *inputs), inside(*inputs)):
        for one, other in zip(found, expected, strict=True):
            close(one, other.numpy())


def test_the_tape_gets_the_gradient_that_the_manifest_names(host, wrap, tf):
    affine, take = wrap(host.op("affine", factor=-2)), wrap(host.ops.take)
    arrays = noise(2, 3), noise(3), noise(3) + 1
    assert_same_gradients(tf, affine, lambda x, w, b: -2 * x * w + b, *arrays)
    assert_same_gradients(tf, affine, lambda x, w: -2 * x * w, *arrays[:2])
    at = tf.constant([4, 0, 4], tf.int64)
    assert_same_gradients(tf, lambda x: take(x, at)[0], lambda x: tf.gather(x, at), noise(5))


def test_the_tape_gets_a_fused_functions_gradient(host, wrap, tf):
    def theirs(gates, c):
        i, j, f, o = tf.split(gates, 4, axis=1)
        new_c = c * tf.sigmoid(f + 0.5) + tf.sigmoid(i) * tf.tanh(j)
        return new_c, tf.tanh(new_c) * tf.sigmoid(o)

    cell = wrap(host.fuse(lstm_cell))
    assert_same_gradients(tf, lambda *x: cell(*x, 0.5), theirs, noise(2, 12), noise(2, 3))


def test_a_kernel_has_gradients_of_the_second_order_too(host, tf):
    swish = ophost.tensorflow.wrap(host.compile(SWISH))
    assert_same_gradients(
        tf,
        lambda *x: gradients(tf, swish, *x),
        lambda *x: gradients(tf, lambda x, gain: gain * x * tf.sigmoid(x), *x),
        noise(2, 3),
        noise(3),
    )


def test_an_output_that_a_graph_cannot_differentiate_is_not_left_out(host, tf):
    code = "void narrow(short *x, short *y) { *y = x[1]; }"
    op = {"inputs": {"x": "float32[]"}, "outputs": {"y": "bfloat16[]"}, "args": "ptr x, ptr y"}
    narrow = host.define({"code": code, "ops": {"narrow": op}}).narrow
    both = ophost.tensorflow.wrap(host.fuse(lambda x: (x * 1, narrow(x))))
    with pytest.raises(tf.errors.InvalidArgumentError, match="through a tensor of bfloat16"):
        gradients(tf, lambda x: [tf.cast(y, tf.float32) for y in both(x)], tf.ones(()))


def test_forward_mode_is_right_or_refused_and_never_taken_for_zero(host, tf):
    square = ophost.tensorflow.wrap(host.fuse(lambda x: x * x))

    def tangent(function, x):
        with tf.autodiff.ForwardAccumulator(x, tf.ones_like(x)) as accumulator:
            return accumulator.jvp(function(x))

    x = tf.constant([3.0])
    assert tangent(square, x).numpy().tolist() == [6]
    with pytest.raises(LookupError, match="no forward-mode gradient"):
        tf.function(lambda x: tangent(square, x), autograph=False)(x)


def test_a_fused_functions_constants_are_checked(host, wrap, tf):
    cast, x = wrap(host.fuse(lambda x, dtype: x.astype(dtype))), tf.ones(2)
    assert cast(x, tf.float64).dtype == tf.float64
    for constant in ([x, x], {}):
        with pytest.raises(tf.errors.InvalidArgumentError, match="a fused function takes"):
            cast(x, constant)


def test_a_missing_gradient_is_named(host, wrap, tf):
    with pytest.raises(tf.errors.InvalidArgumentError, match='op "copy" has no gradient'):
        gradients(tf, wrap(host.ops.copy), tf.ones(2))


def test_a_reload_takes_effect_and_a_changed_schema_is_an_error(host, mode, tf):
    operator, x = ophost.tensorflow.wrap(host.define(times(2)).times), tf.ones(2)
    model = mode(lambda: operator(x))
    assert model().numpy().tolist() == [2, 2]
    host.define(times(3))
    assert model().numpy().tolist() == [3, 3]
    for change in ({"output": "float32[1, N]"}, {"mutable": True}):
        host.define(times(3, **change))
        with pytest.raises(tf.errors.InvalidArgumentError, match="a reload changed its schema"):
            model()
    assert x.numpy().tolist() == [1, 1]


@pytest.mark.parametrize(
    ("first", "eager_kind", "words"),
    [(1.0, "AbortedError", "SIGSEGV"), (2.0, "DeadlineExceededError", "deadline")],
)
def test_a_fault_is_an_op_error_and_the_next_run_succeeds(
    host, wrap, mode, tf, first, eager_kind, words
):
    risky = wrap(host.ops.risky, timeout=1)
    kind = getattr(tf.errors, "UnknownError" if mode is tf.function else eager_kind)
    with pytest.raises(kind, match=f'op "risky".*{words}'):
        risky(tf.fill([2], first))
    assert risky(tf.fill([2], 5.0)).numpy().tolist() == [10, 10]


def test_bad_input_is_refused_by_name_when_traced(host, tf):
    affine = tf.function(ophost.tensorflow.wrap(host.ops.affine))
    x, w = tf.TensorSpec([None, 3]), tf.TensorSpec([3])
    for arguments, keywords, words in [
        ((x, tf.TensorSpec([3], tf.int32)), {}, 'input "weight".*int32'),
        ((x, tf.TensorSpec([4])), {}, 'input "weight" has 4'),
        ((x, w), {"fator": 2}, 'did you mean "factor"'),
        ((x, w), {"factor": tf.TensorSpec([])}, '"factor" is a tensor'),
    ]:
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            affine.get_concrete_function(*arguments, **keywords)
    with pytest.raises(ophost.InvalidArgument, match="an op or a fused function"):
        ophost.tensorflow.wrap("affine")


def test_any_layout_gives_numpys_answer(host, tf):
    copy, x = ophost.tensorflow.wrap(host.ops.copy), floats(4, 6)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1)
    for view in (x.T, x[::-1, 1::2], np.broadcast_to(x[0], (3, 6)), x.astype(">f4"), unaligned):
        assert_same(copy(view).numpy(), view)
    assert_same(copy(tf.constant(x)[1:]).numpy(), x[1:])


def test_results_outlast_later_calls_and_the_host(host, wrap, tf):
    copy = wrap(host.ops.copy)
    kept = [copy(tf.fill([4096], float(i))) for i in range(15)]
    host.close()
    assert [np.unique(result).tolist() for result in kept] == [[i] for i in range(15)]


def test_edge_tensors_keep_rank_dtype_and_values(host, mode, tf):
    for dtype in (tf.bool, tf.bfloat16, tf.complex64):
        copy = mode(ophost.tensorflow.wrap(host.ops.copy))
        for shape in [(), (0,), (2, 0)]:
            x = tf.ones(shape, dtype)
            assert_same(np.asarray(copy(x).numpy()), np.asarray(x.numpy()))
    # When it traces, TensorFlow meets the shape first.
    kind, words = (
        (ValueError, "too large") if mode is tf.function else (tf.errors.OpError, "count_up")
    )
    with pytest.raises(kind, match=words):
        mode(ophost.tensorflow.wrap(host.ops.count_up))(out_shape=(2**62, 2))


def test_forked_children_get_their_own_answers():
    """TensorFlow's threads do not survive a fork, so it has not run a node before this one."""
    script = """
        import multiprocessing, os
        os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # it logs as it loads
        copy = ophost.tensorflow.wrap(host.ops.copy)
        kept = copy(np.full(4096, 9, np.int32))
        def child(i):
            return np.unique(copy(np.full(4096, i, np.int32))).item()
        with multiprocessing.get_context("fork").Pool(4) as pool:
            print(pool.map(child, range(4)), np.unique(kept), child(7))
    """
    assert run_script(script) == "[0, 1, 2, 3] [9] 7\n"
