"""Names what pictures show, with ResNet-18 between two of ophost's bundled ops.

    pip install 'ophost[torch]' timm
    python examples/resnet/classify.py cat.jpg

The weights are timm's resnet18.a1_in1k (Apache 2.0), which it downloads from Hugging Face.
"""

import argparse

import numpy as np
import timm
import torch
from PIL import Image

import ophost


class Classifier(torch.nn.Module):
    """From a uint8 picture of any size to the likeliest classes."""

    def __init__(self, host: ophost.Host, k: int) -> None:
        super().__init__()
        self.network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
        self.k = k
        ophost.torch.register(host, "resize_normalize", timeout=5)
        ophost.torch.register(host, "top_k", timeout=5)

    def forward(self, picture: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        x = torch.ops.ophost.resize_normalize(
            picture, height=224, width=224, mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225]
        )
        return torch.ops.ophost.top_k(self.network(x[None])[0].softmax(0), k=self.k)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("pictures", nargs="+")
    parser.add_argument("-k", type=int, default=3, help="how many classes to name")
    parser.add_argument("--compile", action="store_true", help="use torch.compile")
    args = parser.parse_args()
    labels = timm.data.ImageNetInfo()
    with ophost.connect() as host, torch.inference_mode():
        model = Classifier(host, args.k)
        if args.compile:
            model = torch.compile(model, fullgraph=True)
        for path in args.pictures:
            try:
                picture = torch.from_numpy(np.array(Image.open(path).convert("RGB")))
            except OSError as error:
                parser.exit(1, f"{error}\n")
            for chance, number in zip(*model(picture), strict=True):
                print(f"{path}\t{chance:.1%}\t{labels.index_to_description(int(number))}")


if __name__ == "__main__":
    main()
