"""The example plugins, against Pillow, PyTorch and NumPy."""

import io
import os
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import ophost
from support import alive, assert_same, wait_until

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def daemon(_own_environment):
    with ophost.connect(plugins=[ROOT / "examples/plugins"]) as owner:
        yield owner.address


def test_the_readme_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    [source] = re.findall(r"```python\n(.*?)```", (ROOT / "examples/README.md").read_text(), re.S)
    exec(source, {})


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_lerp_is_pytorchs(host, device):
    a, b = torch.rand(2, 3, 1001, generator=torch.Generator().manual_seed(1))
    torch.testing.assert_close(host.ops.lerp(a, b, share=0.25, device=device), a.lerp(b, 0.25))


def jpeg(width, height, mode="RGB", **options):
    noise = np.random.default_rng(width).integers(0, 256, (7, 9, 3), np.uint8)
    file = io.BytesIO()
    Image.fromarray(noise).resize((width, height)).convert(mode).save(file, "JPEG", **options)
    return file.getvalue()


@pytest.mark.parametrize(
    "options",
    [{"subsampling": 0}, {"subsampling": 1}, {"quality": 20}, {"progressive": True}, {"mode": "L"}],
    ids=str,
)
def test_jpeg_gives_pillows_pixels(host, options):
    for size in (1, 1), (17, 33), (640, 481), (17, 33):
        file = jpeg(*size, **options)
        expected = np.asarray(Image.open(io.BytesIO(file)).convert("RGB"))
        assert_same(host.ops.decode_jpeg(file), expected)
        assert_same(host.ops.decode_jpeg.submit(file).result(), expected)


def test_jpeg_refuses_what_it_cannot_decode_with_the_cause(host):
    file = jpeg(64, 48)
    size_at = file.index(b"\xff\xc0") + 5
    for broken, cause in [
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n", "Not a JPEG"),
        (b"\xff\xd8\xff\xd9", "no image"),
        (file[:-100], "Premature end"),
        (file[:size_at] + b"\xff\x00\xff\x00" + file[size_at + 4 :], "65280 by 65280"),
        (jpeg(8, 8, "CMYK"), "color conversion"),
    ]:
        with pytest.raises(ophost.InvalidArgument, match=cause):
            host.ops.decode_jpeg(broken)
    with pytest.raises(ophost.InvalidArgument, match="max_pixels is 3071"):
        host.ops.decode_jpeg(file, max_pixels=64 * 48 - 1)
    assert host.ops.decode_jpeg(file, max_pixels=64 * 48).shape == (48, 64, 3)


def test_jpeg_refuses_every_cut_and_survives_any_changed_byte(host):
    file = jpeg(24, 16)
    decode = host.op("decode_jpeg", max_pixels=10_000)
    n_refused = 0
    for at in range(len(file)):
        with pytest.raises(ophost.InvalidArgument):
            decode(file[:at])
        try:
            assert decode(file[:at] + bytes([file[at] ^ 0xA5]) + file[at + 1 :]).shape[2] == 3
        except ophost.InvalidArgument:
            n_refused += 1
    assert 0 < n_refused < len(file)


def rotated(x, positions, base):
    """By complex multiplication, which shares no formula with the op."""
    real, imaginary = torch.tensor(x, dtype=torch.float64).chunk(2, dim=-1)
    speeds = base ** -(torch.arange(0, x.shape[-1], 2, dtype=torch.float64) / x.shape[-1])
    angles = torch.outer(torch.tensor(positions, dtype=torch.float64), speeds)[:, None]
    turned = torch.complex(real, imaginary) * torch.exp(1j * angles)
    return torch.cat([turned.real, turned.imag], dim=-1).numpy()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("memory", ["shared", "private", "torch"])
def test_rotary_turns_q_and_k_where_they_lie_and_leaves_v(host, dtype, memory):
    before = np.random.default_rng(0).normal(size=(6, 8 + 2 + 2, 16)).astype(dtype)
    qkv = host.empty(before.shape, dtype) if memory == "shared" else np.empty_like(before)
    qkv[:] = before
    positions = np.array([0, 1, 2, 7, 4096, 100_000])
    whole = torch.from_numpy(qkv) if memory == "torch" else qkv
    q, k = host.ops.rotary(whole[:, :8], whole[:, 8:10], positions, base=500_000)
    np.testing.assert_allclose(qkv[:, :10], rotated(before[:, :10], positions, 500_000), atol=1e-6)
    assert_same(qkv[:, 10:], before[:, 10:])
    assert np.shares_memory(np.asarray(q), qkv[:, :8])
    assert np.shares_memory(np.asarray(k), qkv[:, 8:10])


def test_rotary_takes_slices_that_interleave_element_by_element(host):
    qkv = host.empty((3, 2, 8, 3), "float32")
    qkv[:] = before = np.random.default_rng(1).normal(size=qkv.shape).astype("float32")
    positions = np.array([3, 4, 5])
    host.ops.rotary(qkv[..., 0], qkv[..., 1], positions)
    for i in 0, 1:
        np.testing.assert_allclose(qkv[..., i], rotated(before[..., i], positions, 1e4), atol=1e-6)
    assert_same(qkv[..., 2], before[..., 2])
    with pytest.raises(ophost.InvalidArgument, match=r'"q".*"k"'):
        host.ops.rotary(qkv[..., 0], qkv[..., 0], positions)
    with pytest.raises(ophost.InvalidArgument, match="D % 2 == 0"):
        host.ops.rotary(qkv[:, :, :3, 0], qkv[:, :, :3, 1], positions)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "k"), [(1, 1), (3, 2), (70, 5), (0, 2), (2, 0)])
def test_solve_agrees_with_numpy_and_keeps_the_matrix(host, order, n, k):
    random = np.random.default_rng(n)
    a = np.array(random.normal(size=(n, n)) + n * np.eye(n)[::-1], np.float32, order=order)
    b = np.array(random.normal(size=(n, k)), np.float32, order=order)
    expected, a_before = np.linalg.solve(a, b), a.copy()
    x, info = host.ops.solve(a, b)
    np.testing.assert_allclose(b, expected, atol=1e-5)
    assert_same(x, b)
    assert_same(a, a_before)
    assert info == 0


def test_solve_fails_on_a_singular_matrix(host):
    with pytest.raises(ophost.OpFailed, match=r"info.* 2"):
        host.ops.solve(np.float32([[1, 2], [2, 4]]), np.ones((2, 1), np.float32))


@pytest.mark.parametrize(
    ("b", "a"), [([1, 2, 1], [2, -1.2, 0.5]), ([1, -1, 3, 2], [1]), ([3], [2])]
)
def test_a_stream_in_pieces_meets_the_difference_equation(host, b, a):
    signals = np.random.default_rng(2).normal(size=(2, 500)).astype(np.float32)
    filters = [host.op("stream_filter", b=b, a=a) for _ in signals]
    pieces = [
        [op(piece) for op, piece in zip(filters, both, strict=True)]
        for both in np.split(signals, [1, 1, 3, 100, 101, 400], axis=1)
    ]
    for x, y in zip(signals, np.concatenate(pieces, axis=1), strict=True):
        np.testing.assert_allclose(np.convolve(y, a)[:500], np.convolve(x, b)[:500], atol=1e-4)


def test_a_stream_reports_that_its_past_is_lost_and_starts_again(host):
    running_sum, one = host.op("stream_filter", b=[1], a=[1, -1]), np.float32([1])
    assert [running_sum(one)[0], running_sum(one)[0]] == [1, 2]
    [pid] = [worker["pid"] for worker in host.status()["workers"] if worker["plugin"] == "filter"]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not alive(pid))
    with pytest.raises(ophost.StateLost):
        running_sum(one)
    assert [running_sum(one)[0], running_sum(one)[0]] == [1, 2]


def test_a_filter_needs_taps(host):
    for attrs, cause in ({"b": []}, r"len\(b\) > 0"), ({"b": [1], "a": [0, 1]}, r"a\[0\]"):
        with pytest.raises(ophost.InvalidArgument, match=cause):
            host.op("stream_filter", **attrs)(np.float32([1]))
