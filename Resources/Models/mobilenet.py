"""MobileNetV3-Large (Howard et al. 2019) for grey pictures, cut after its first block at stride 32.

The ImageNet weights are timm's `mobilenetv3_large_100.ra_in1k` (Apache-2.0). Attributes are named as that file's keys.
"""

from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

WEIGHTS = "timm/mobilenetv3_large_100.ra_in1k"
STRIDES = (1, 2, 2, 2, 1, 2)  # of each stage's first block
BLOCKS = (1, 2, 3, 4, 2, 1)  # in each stage
FIRST_HARD_SWISH_STAGE = 3
TAPPED_STAGES = (1, 2, 4, 5)
CHANNELS = (24, 40, 112, 160)  # of those stages, whose strides are 4, 8, 16 and 32


def _convolution(weight: Tensor, stride: int = 1, depthwise: bool = False, bias: bool = False) -> nn.Conv2d:
    outputs, inputs, side, _ = weight.shape
    groups = outputs if depthwise else 1
    return nn.Conv2d(inputs * groups, outputs, side, stride, side // 2, groups=groups, bias=bias)


class SqueezeExcite(nn.Module):
    def __init__(self, reduce: Tensor, expand: Tensor) -> None:
        super().__init__()
        self.conv_reduce, self.conv_expand = _convolution(reduce, bias=True), _convolution(expand, bias=True)

    def forward(self, maps: Tensor) -> Tensor:
        summary = functional.relu(self.conv_reduce(functional.adaptive_avg_pool2d(maps, 1)))
        return maps * functional.hardsigmoid(self.conv_expand(summary))


class SeparableBlock(nn.Module):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__()
        self.conv_dw = _convolution(weights["conv_dw.weight"], depthwise=True)
        self.conv_pw = _convolution(weights["conv_pw.weight"])
        self.bn1, self.bn2 = nn.BatchNorm2d(self.conv_dw.out_channels), nn.BatchNorm2d(self.conv_pw.out_channels)

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.bn2(self.conv_pw(functional.relu(self.bn1(self.conv_dw(maps)))))


class InvertedResidual(nn.Module):
    def __init__(self, weights: dict[str, Tensor], stride: int, activation: nn.Module) -> None:
        super().__init__()
        self.conv_pw = _convolution(weights["conv_pw.weight"])
        self.conv_dw = _convolution(weights["conv_dw.weight"], stride, depthwise=True)
        self.conv_pwl = _convolution(weights["conv_pwl.weight"])
        self.bn1, self.bn2, self.bn3 = (
            nn.BatchNorm2d(layer.out_channels) for layer in (self.conv_pw, self.conv_dw, self.conv_pwl)
        )
        self.se: nn.Module = nn.Identity()
        if "se.conv_reduce.weight" in weights:
            self.se = SqueezeExcite(weights["se.conv_reduce.weight"], weights["se.conv_expand.weight"])
        self.activation = activation
        self.residual = stride == 1 and self.conv_pw.in_channels == self.conv_pwl.out_channels

    def forward(self, maps: Tensor) -> Tensor:
        wide = self.activation(self.bn1(self.conv_pw(maps)))
        wide = self.se(self.activation(self.bn2(self.conv_dw(wide))))
        narrow = self.bn3(self.conv_pwl(wide))
        return maps + narrow if self.residual else narrow


class MobileNet(nn.Module):
    """Takes (pictures, 1, rows, cols) from 0 to 1, and gives the maps of `TAPPED_STAGES`.

    The stem and the first `frozen_stages` keep their weights: they are the costliest to train, and edges are edges.
    """

    def __init__(self, frozen_stages: int = 2) -> None:
        super().__init__()
        weights = load_file(hf_hub_download(WEIGHTS, "model.safetensors"))
        weights["conv_stem.weight"] = weights["conv_stem.weight"].sum(dim=1, keepdim=True)
        self.conv_stem = _convolution(weights["conv_stem.weight"], stride=2)
        self.bn1 = nn.BatchNorm2d(self.conv_stem.out_channels)
        self.blocks = nn.ModuleList(
            nn.Sequential(*(_block(weights, stage, index) for index in range(count)))
            for stage, count in enumerate(BLOCKS)
        )
        self.load_state_dict({name: weights[name] for name in self.state_dict()})
        self.frozen = [self.conv_stem, self.bn1, *self.blocks[:frozen_stages]]
        for part in self.frozen:
            part.requires_grad_(False)

    def train(self, mode: bool = True) -> "MobileNet":
        super().train(mode)
        for part in self.frozen:
            part.eval()
        return self

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps = functional.hardswish(self.bn1(self.conv_stem((pictures - 0.45) / 0.225)))  # ImageNet's mean and spread
        tapped = []
        for index, stage in enumerate(self.blocks):
            maps = stage(maps)
            if index in TAPPED_STAGES:
                tapped.append(maps)
        return tapped


def _block(weights: dict[str, Tensor], stage: int, index: int) -> nn.Module:
    prefix = f"blocks.{stage}.{index}."
    own = {name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)}
    if stage == 0:
        return SeparableBlock(own)
    activation = nn.Hardswish() if stage >= FIRST_HARD_SWISH_STAGE else nn.ReLU()
    return InvertedResidual(own, STRIDES[stage] if index == 0 else 1, activation)


def export(network: nn.Module, size: int, path: Path) -> None:
    """Writes ONNX that OpenCV reads, for one square grey picture."""
    example = (torch.zeros(1, 1, size, size),)
    torch.onnx.export(
        network.eval(),
        example,
        str(path),
        input_names=["picture"],
        output_names=["maps"],
        opset_version=14,
        dynamo=False,
    )
