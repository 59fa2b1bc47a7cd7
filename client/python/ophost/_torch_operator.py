"""Registers an op's kernels with PyTorch: the real one, the fake one and autograd's."""

from __future__ import annotations

import functools
import hashlib
import json
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.autograd import forward_ad

from ophost import _torch_schema
from ophost._backward import Backward, Forward, OpCall, each_output, flat, layout_of, nested
from ophost._errors import Error, InvalidArgument
from ophost._op import Op
from ophost._pinned import PinnedOp, check_timeout, difference, pin
from ophost._specs import dtype_name

if TYPE_CHECKING:
    from ophost._host import Host

_REMEDY = "PyTorch has the old one, so undo the change, or register the op under another name"
_ANY_DEVICE = "CompositeExplicitAutograd"
# A mode, a subclass, a transform or another device would each add a key.
_PLAIN_CPU = (
    torch.DispatchKeySet(torch.DispatchKey.CPU).add(torch.DispatchKey.AutogradCPU).raw_repr()
)

# Each error again as PyTorch's ordinary one. They are globals, so that they can be pickled.
_ERRORS = {
    kind.code: type(kind.__name__, (kind, RuntimeError), {"__module__": __name__})
    for kind in Error.__subclasses__()
}
globals().update((kind.__name__, kind) for kind in _ERRORS.values())

_operators: dict[str, _Operator] = {}
_lock = threading.Lock()


def _for_torch(error: Error) -> BaseException:
    translated: BaseException = _ERRORS[error.code](*error.args)
    return translated


def _is_inexact(tensor: Any) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _check_free(namespace: str, name: str) -> None:
    operators = getattr(torch.ops, namespace)
    if type(operators) is not type(torch.ops.aten):
        raise InvalidArgument(f"torch.ops.{namespace} is PyTorch's own; give another namespace=")
    if hasattr(operators, name):
        raise InvalidArgument(f"torch.ops.{namespace}.{name} is taken; give another name=")


def register(
    host: Host,
    op: str | Op,
    *,
    name: str | None = None,
    namespace: str = "ophost",
    timeout: float | None = None,
) -> Any:
    """Makes `torch.ops.NAMESPACE.NAME` of an op or its name, and returns it.

    A bound op's attributes and modes are kept. Each call, and each of its gradient, has `timeout`
    seconds. Registering a name again moves it to this host, and needs the same schema.
    """
    if not isinstance(op, (str, Op)):
        raise InvalidArgument(f"register takes an op or its name, and got a {type(op).__name__}")
    if isinstance(op, Op) and op._connection is not host._connection:
        raise InvalidArgument(f'op "{op.name}" is bound on another host')
    pinned = pin(host.op(op) if isinstance(op, str) else op, _REMEDY)
    name = _torch_schema.spelt(pinned.name) if name is None else name
    for word in (namespace, name):
        is_word = isinstance(word, str) and word.isascii() and word.isidentifier()
        if not is_word or word == "_" or _torch_schema.spelt(word) != word:
            raise InvalidArgument(f"{word!r} is no name for an operator or its namespace")
    check_timeout(timeout)
    with _lock:
        key = f"{namespace}::{name}"
        if key not in _operators:
            _check_free(namespace, name)
            _operators[key] = _Operator(namespace, name, pinned)
        _operators[key].serve(pinned, timeout)
    return getattr(getattr(torch.ops, namespace), name)


class _Operator:
    """It lasts as long as the process, since a compiled model may call it at any time."""

    def __init__(self, namespace: str, name: str, op: PinnedOp) -> None:
        self._key, self._op = f"{namespace}::{name}", op
        self._options: dict[str, float] = {}
        schema = op.pinned
        self._returned = _torch_schema.returned(schema)
        names = (attr["name"] for attr in schema["attrs"])
        self._renamed = {_torch_schema.spelt(n): n for n in names if _torch_schema.spelt(n) != n}
        self._is_plain = bool(
            schema["inputs"]
            and not (self._renamed or op._roles.mutables or schema["inputs"][0]["optional"])
            and not any(x.get("list") and x["optional"] for x in schema["inputs"])
        )

        signature = _torch_schema.signature(op)
        self._library = library = torch.library.Library(namespace, "FRAGMENT")
        library.define(name + signature, tags=(torch.Tag.pt2_compliant_tag,))
        library.impl(name, self._run, _ANY_DEVICE)
        torch.library.register_fake(self._key, self._fake, lib=library)
        # The compiler's cache on disk knows an operator by name, and would give an earlier
        # process's code for other outputs.
        digest = hashlib.sha256(op.contract().encode()).hexdigest()
        torch.compiler.config.cache_key_tag += f" {self._key}={digest}"
        if op._roles.stateful:  # or the compiler would merge, drop and reorder its calls
            library._register_effectful_op(self._key, torch.library.EffectType.ORDERED)
        if self._returned and not op._roles.mutables:
            torch.library.register_autograd(
                self._key, self._backward, setup_context=self._save, lib=library
            )
            self._autograd = torch.library.get_kernel(self._key, "AutogradCPU")
            library.impl(name, self._run_or_record, "AutogradCPU", with_keyset=True)

    def serve(self, op: PinnedOp, timeout: float | None) -> None:
        old = self._op
        change = difference(old.pinned, op.pinned)
        if (old.name, dict(old.attrs)) != (op.name, dict(op.attrs)) or change:
            raise InvalidArgument(
                f"{self._key} is {old} already{f', whose {change}' if change else ''}; PyTorch "
                "cannot redefine an operator, so give this one another name="
            )
        self._op, self._options = op, {} if timeout is None else {"timeout": timeout}
        _backward_of.cache_clear()

    def _keywords(self, keywords: dict[str, Any]) -> dict[str, Any]:
        return {self._renamed.get(k, k): v for k, v in keywords.items() if v is not None}

    def _packed(self, outputs: Sequence[Any]) -> Any:
        return outputs[0] if len(outputs) == 1 else tuple(outputs) or None

    def _run(self, /, *inputs: Any, **keywords: Any) -> Any:
        op = self._op
        try:
            # The dispatcher has dropped any tangents by now, and would take the result's for zero.
            if forward_ad._current_level >= 0 and any(map(_is_inexact, flat(inputs))):
                raise InvalidArgument(f'op "{op.name}" has no forward-mode gradient')
            if self._is_plain:
                return op.run(*inputs, **keywords, **self._options)
            inputs = tuple(None if isinstance(x, list) and not x else x for x in inputs)
            results = op.run(*inputs, **self._keywords(keywords), **self._options)
        except Error as error:
            raise _for_torch(error) from None
        outputs = each_output(results, len(op.pinned["outputs"]))
        outputs = [outputs[i] for i in self._returned]
        # With no input, they are NumPy's.
        tensors = (torch.from_numpy(y) if isinstance(y, np.ndarray) else y for y in flat(outputs))
        return self._packed(nested(layout_of(outputs), tensors))

    def _run_or_record(self, keyset: Any, /, *inputs: Any, **keywords: Any) -> Any:
        """Spares an ordinary call that needs no gradient its second trip through the dispatcher."""
        if keyset.raw_repr() == _PLAIN_CPU and not (
            torch.is_grad_enabled() and torch._C._any_requires_grad(*inputs)
        ):
            return self._run(*inputs, **keywords)
        return self._autograd.call_boxed(keyset, *inputs, **keywords)

    def _fake(self, /, *inputs: Any, **keywords: Any) -> Any:
        op, tensors = self._op, flat(inputs)
        try:
            needs_gradient = torch.is_grad_enabled() and any(x.requires_grad for x in tensors)
            if op._roles.mutables and needs_gradient:
                raise InvalidArgument(
                    f'op "{op.name}" writes to an input, so no gradient can pass through it'
                )
            device = next((x.device for x in tensors if x.device.type != "cpu"), "cpu")
            outputs = _torch_schema.fake_outputs(op, inputs, self._keywords(keywords), device)
            return self._packed([*outputs])
        except Error as error:
            raise _for_torch(error) from None

    def _save(
        self, ctx: Any, inputs: Sequence[Any], output: Any, keyword_only_inputs: Any = None
    ) -> None:
        keywords = self._keywords(keyword_only_inputs or {})
        if "out_shape" in keywords:
            keywords["out_shape"] = [*map(int, keywords["out_shape"])]
        if "out_dtype" in keywords:
            keywords["out_dtype"] = dtype_name(keywords["out_dtype"])
        outputs = each_output(output, len(self._returned))
        ctx.layout = layout_of(inputs)
        ctx.call = [self._key, [n or None for n in ctx.layout], layout_of(outputs), keywords]
        _save_inputs(ctx, flat(inputs))

    def _backward(self, ctx: Any, *upstream: Any) -> Any:
        gradients = nested(ctx.layout, _gradients(ctx, flat(upstream)))
        return tuple(gradients[: len(ctx.needs_input_grad)])

    def forward(self, inputs: Any, outputs: Any, keywords: dict[str, Any]) -> OpCall:
        return OpCall(self._op, inputs, outputs, keywords)


# One operator is every op's gradient, of any order. A compiled model holds only its `call`, so
# that a reload reaches the gradient too: the operator, its layouts and keywords, and then for
# each order the number of inputs and those that are wanted.
_library = torch.library.Library("ophost_autograd", "DEF")
_library.define(
    "backward(Tensor[] tensors, str call) -> Tensor[]", tags=(torch.Tag.pt2_compliant_tag,)
)


def _save_inputs(ctx: Any, inputs: Sequence[Any]) -> None:
    """A tensor may be frozen or detached before the backward pass, which still has its edge."""
    ctx.wanted = [i for i, x in enumerate(inputs) if x.requires_grad]
    ctx.save_for_backward(*inputs)


def _gradients(ctx: Any, upstream: Sequence[Any]) -> list[Any]:
    """One, or None, for each saved tensor."""
    inputs, wanted = ctx.saved_tensors, ctx.wanted
    call = json.dumps([*ctx.call, [len(inputs), wanted]])
    found = torch.ops.ophost_autograd.backward([*inputs, *upstream], call)
    by_input = dict(zip(wanted, found, strict=True))
    return [by_input.get(i) for i in range(len(inputs))]


@functools.lru_cache(256)
def _backward_of(call: str) -> tuple[Backward, float | None]:
    key, inputs, outputs, keywords, *orders = json.loads(call)
    if key not in _operators:
        raise InvalidArgument(f"{key} is not registered in this process")
    function: Forward = _operators[key].forward(inputs, outputs, keywords)
    for n_inputs, wanted in orders:
        function = backward = function.backward(n_inputs, wanted)
    return backward, _operators[key]._options.get("timeout")


def _run_backward(tensors: Sequence[Any], call: str) -> list[Any]:
    try:
        backward, timeout = _backward_of(call)
        return [y.contiguous() for y in backward.run(*tensors, timeout=timeout)]
    except Error as error:
        raise _for_torch(error) from None


def _fake_backward(tensors: Sequence[Any], call: str) -> list[Any]:
    return [tensors[i].new_empty(tensors[i].shape) for i in json.loads(call)[-1][1]]


def _save_backward(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    ctx.call = json.loads(inputs[1])
    _save_inputs(ctx, inputs[0])


_library.impl("backward", _run_backward, _ANY_DEVICE)
torch.library.register_fake("ophost_autograd::backward", _fake_backward, lib=_library)
torch.library.register_autograd(
    "ophost_autograd::backward",
    lambda ctx, upstream: (_gradients(ctx, upstream), None),
    setup_context=_save_backward,
    lib=_library,
)
