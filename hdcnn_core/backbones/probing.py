"""Finds out which images a library's net takes."""

from dataclasses import replace

import torch
from timm.models import ConvNeXt
from torch import nn

from hdcnn_core.backbones import external, families
from hdcnn_core.backbones.cutting import as_one_block
from hdcnn_core.backbones.inputs import InputSpec

SMALL_SIDES = range(1, 97)
"""A net that takes images of any size takes one of these. Inception needs the most, at 75."""


def input_spec(backbone: str, net: nn.Module) -> InputSpec:
    """Return the publisher's preprocessing and the sizes that work, given the net without its classifier."""
    published = external.preprocessing(backbone, net)
    spec = InputSpec(
        "bicubic" if published["interpolation"] == "bicubic" else "bilinear",
        published["crop"],
        every_block=families.is_known(net),
    )
    if multiple := families.size_multiple(net):
        return replace(spec, smallest=multiple, multiple=multiple, built_for_size=True)
    if isinstance(net, ConvNeXt):
        return replace(spec, smallest=vars(net)["feature_info"][-1]["reduction"])
    if smallest := next((side for side in SMALL_SIDES if _takes(net, side)), None):
        return replace(spec, smallest=smallest)
    own = published["size"]
    is_fixed = not any(_takes(net, side) for side in (own - 32, own + 32, 2 * own)) and _takes(net, own)
    return replace(spec, only=own) if is_fixed else spec


@torch.no_grad()
def _takes(net: nn.Module, side: int) -> bool:
    try:
        as_one_block(net).eval()(torch.zeros(1, 3, side, side))
    except Exception:  # each net fails in its own way
        return False
    return True
