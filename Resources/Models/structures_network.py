"""The structures' network: MobileNetV3-Large, and a decoder that gives a map for each outline and each point."""

import torch
from mobilenet import CHANNELS, MobileNet
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

DECODER_WIDTHS = (96, 56, 32)  # at strides 16, 8 and 4
MAP_COUNT = 9


def _separable(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, inputs, 3, padding=1, groups=inputs, bias=False),
        nn.Conv2d(inputs, outputs, 1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _fuse_frozen_layers(backbone: MobileNet) -> None:
    """The same function, for a sixth less time in training."""
    pairs = [(backbone, "conv_stem", "bn1")]
    pairs += [(backbone.blocks[0][0], *names) for names in (("conv_dw", "bn1"), ("conv_pw", "bn2"))]
    for block in backbone.blocks[1]:
        pairs += [(block, *names) for names in (("conv_pw", "bn1"), ("conv_dw", "bn2"), ("conv_pwl", "bn3"))]
    for owner, convolution, normalisation in pairs:
        fused = fuse_conv_bn_eval(getattr(owner, convolution), getattr(owner, normalisation))
        setattr(owner, convolution, fused.requires_grad_(False))
        setattr(owner, normalisation, nn.Identity())


class StructuresNetwork(nn.Module):
    """Grey windows (n, 1, 160, 160) of any brightness to logits (n, 9, 40, 40): two outlines, then seven points."""

    def __init__(self) -> None:
        super().__init__()
        self.backbone = MobileNet()
        _fuse_frozen_layers(self.backbone.eval())
        coarser = (CHANNELS[-1], *DECODER_WIDTHS[:-1])
        self.from_coarser = nn.ModuleList(nn.Conv2d(*pair, 1) for pair in zip(coarser, DECODER_WIDTHS, strict=True))
        self.from_trunk = nn.ModuleList(
            nn.Conv2d(*pair, 1) for pair in zip(CHANNELS[-2::-1], DECODER_WIDTHS, strict=True)
        )
        self.mix = nn.ModuleList(nn.Sequential(_separable(n, n), _separable(n, n)) for n in DECODER_WIDTHS)
        self.head = nn.Conv2d(DECODER_WIDTHS[-1], MAP_COUNT, 1)
        with torch.no_grad():
            self.head.bias[2:] = -4  # at first a point is probably somewhere, and as probably in any cell

    def forward(self, windows: Tensor) -> Tensor:
        centred = windows - windows.mean((2, 3), keepdim=True)
        spread = torch.sqrt((centred * centred).mean((2, 3), keepdim=True) + 1)
        levels = self.backbone(0.45 + 0.225 * centred / spread)
        features = levels[-1]
        for from_coarser, from_trunk, mix, level in zip(
            self.from_coarser, self.from_trunk, self.mix, levels[-2::-1], strict=True
        ):
            features = functional.interpolate(from_coarser(features), scale_factor=2.0, mode="bilinear")
            features = mix(features + from_trunk(level))
        return self.head(features)
