"""The ResNet-18 example gives what the same model gives with PyTorch's own ops."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import ophost

EXAMPLE = Path(__file__).parents[2] / "examples" / "resnet" / "classify.py"


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(EXAMPLE))


@pytest.fixture
def host(tmp_path_factory):
    with ophost.connect(plugins=tmp_path_factory.mktemp("no_plugins")) as connection:
        yield connection


def chequers(height, width):
    rows, columns = np.indices((height, width)) // 40
    return ((rows + columns) % 2 * 255).astype(np.uint8)[..., None] // np.uint8([1, 2, 4])


def in_pytorch_alone(network, picture):
    config = network.pretrained_cfg
    x = picture.permute(2, 0, 1)[None] / 255
    x = torch.nn.functional.interpolate(x, (224, 224), mode="bilinear")
    x = (x - torch.tensor(config["mean"])[:, None, None]) / torch.tensor(config["std"])[
        :, None, None
    ]
    return tuple(network(x)[0].softmax(0).topk(5))


def test_it_agrees_with_pytorch_eagerly_and_exported(example, host):
    pictures = [torch.from_numpy(chequers(*size)) for size in [(480, 640), (150, 200)]]
    with torch.no_grad():
        model = example["Classifier"](host, 5)
        any_size = [dict.fromkeys((0, 1), torch.export.Dim.DYNAMIC)]
        exported = torch.export.export(model, (pictures[0],), dynamic_shapes=any_size).module()
        for picture in pictures:
            expected = in_pytorch_alone(model.network, picture)
            for function in (model, exported):
                torch.testing.assert_close(tuple(function(picture)), expected, atol=1e-4, rtol=0)


def test_the_command_names_classes(example, host, tmp_path, monkeypatch, capsys):
    Image.fromarray(chequers(300, 300)).save(path := tmp_path / "board.png")
    monkeypatch.setattr(sys, "argv", ["classify.py", "-k", "2", str(path)])
    monkeypatch.setenv("OPHOST_ADDRESS", host.address)
    example["main"]()
    rows = [line.split("\t") for line in capsys.readouterr().out.splitlines()]
    assert [row[0] for row in rows] == [str(path)] * 2
    assert 100 >= float(rows[0][1][:-1]) >= float(rows[1][1][:-1]) > 0
    assert rows[0][2] != rows[1][2]
