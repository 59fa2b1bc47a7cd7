"""Runs a function of arrays on TensorFlow's tensors, eagerly or as a node, with its gradient."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from ophost._backward import Forward
from ophost._errors import Error, InvalidArgument
from ophost._specs import Spec

_ERRORS = {
    "not_found": tf.errors.NotFoundError,
    "invalid_argument": tf.errors.InvalidArgumentError,
    "build_error": tf.errors.FailedPreconditionError,
    "op_failed": tf.errors.InternalError,
    "op_crashed": tf.errors.AbortedError,
    "timeout": tf.errors.DeadlineExceededError,
    "state_lost": tf.errors.DataLossError,
    "unavailable": tf.errors.UnavailableError,
    "limit_exceeded": tf.errors.ResourceExhaustedError,
    "cancelled": tf.errors.CancelledError,
}


class Step(NamedTuple):
    run: Callable[..., Sequence[Any]]  # from arrays in a row to arrays in a row
    specs: Callable[[], Sequence[Spec]]  # of the results, for a node
    forward: Callable[[], Forward]
    timeout: float | None


def for_tensorflow(error: Error) -> BaseException:
    translated: BaseException = _ERRORS[error.code](None, None, str(error))
    return translated


def spec_of(tensor: Any) -> Spec:
    shape = None if tensor.shape.rank is None else tensor.shape.as_list()
    return Spec("bytes" if tensor.dtype == tf.string else tensor.dtype.name, shape)


def _array(tensor: Any) -> Any:
    """numpy() makes a copy, but only it takes strings, and scalars of every dtype."""
    return np.asarray(tensor) if tensor.shape.rank and tensor.dtype != tf.string else tensor.numpy()


def _eagerly(step: Step, tensors: Sequence[Any]) -> list[Any]:
    try:
        results = step.run(*map(_array, tensors))
    except Error as error:
        raise for_tensorflow(error) from error
    return [tf.convert_to_tensor(y, tf.string if y.dtype == object else None) for y in results]


def _run_node(run: Callable[..., Sequence[Any]], *arrays: Any) -> Sequence[Any] | None:
    try:
        return run(*arrays) or None
    except InvalidArgument as error:  # TensorFlow calls any but a few built-in errors unknown
        raise ValueError(str(error)) from None


def _as_node(step: Step, tensors: Sequence[Any]) -> list[Any]:
    specs = step.specs()
    dtypes = [tf.string if spec.dtype == "bytes" else tf.as_dtype(spec.dtype) for spec in specs]
    run = functools.partial(_run_node, step.run)
    # Stateful, or a call on constants would be folded, and so miss reloads.
    results = tf.numpy_function(run, [*tensors], dtypes, stateful=True, name="ophost")
    return [tf.ensure_shape(results[i], spec.shape) for i, spec in enumerate(specs)]


def _is_inexact(tensor: Any) -> bool:
    return bool(tensor.dtype.is_floating or tensor.dtype.is_complex)


def _guarded(tensor: Any) -> Any:
    """Inside a graph, forward mode passes a custom gradient by, and would find zeros."""
    if not _is_inexact(tensor):
        return tensor
    return tf.raw_ops.PreventGradient(
        input=tensor, message="an op of ophost has no forward-mode gradient inside a tf.function"
    )


def apply(step: Step, tensors: Sequence[Any]) -> list[Any]:
    compute = _eagerly if tf.executing_eagerly() else _as_node
    wanted = tuple(i for i, x in enumerate(tensors) if _is_inexact(x))

    def with_gradient(*inputs: Any) -> tuple[list[Any], Callable[..., list[Any]]]:
        outputs = compute(step, inputs if compute is _eagerly else [*map(_guarded, inputs)])

        def gradient(*upstream: Any) -> list[Any]:
            if not any(map(_is_inexact, outputs)):
                return [None] * len(inputs)
            backward = step.forward().backward(len(inputs), wanted)
            dense = (
                tf.convert_to_tensor(u) if u is not None and _is_inexact(y) else tf.zeros_like(y)
                for y, u in zip(outputs, upstream, strict=True)
            )
            back = Step(
                functools.partial(backward.run, timeout=step.timeout),
                lambda: [spec_of(inputs[i]) for i in wanted],
                lambda: backward,
                step.timeout,
            )
            by_input = dict(zip(wanted, apply(back, [*inputs, *dense]), strict=True))
            return [by_input.get(i) for i in range(len(inputs))]

        return outputs, gradient

    return [*tf.custom_gradient(with_gradient)(*tensors)] if wanted else compute(step, tensors)
