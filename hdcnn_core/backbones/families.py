"""Cuts ViTs, Swins and ConvNeXts at each transformer or residual block, which tracing cannot do for all.

The first block embeds the patches. The last one ends with the net's final norm and pooling.
"""

import copy
from typing import Any

import torch
from timm.layers.patch_embed import PatchEmbed
from timm.models import ConvNeXt, Eva, SwinTransformer, SwinTransformerV2, VisionTransformer
from torch import Tensor, nn
from torchvision.models import VisionTransformer as TorchvisionViT

from hdcnn_core.backbones.layers import Blocks

_POOLING = ("attn_pool", "fc_norm", "head_drop", "head", "head_dist")
"""The layers of a timm ViT that its `forward_head` uses."""


def size_multiple(net: Any) -> int | None:
    """Return the number of which a transformer's sides must be a multiple, and None for any other net."""
    embedding: Any = getattr(net, "patch_embed", None)
    if isinstance(net, TorchvisionViT):
        return int(net.patch_size)
    if isinstance(net, SwinTransformer | SwinTransformerV2):  # each later stage halves the grid
        return int(embedding.patch_size[0]) << (len(net.layers) - 1)
    # A hybrid's patches come from a convolutional net, whose stride is not its patch size.
    if isinstance(net, VisionTransformer | Eva) and isinstance(embedding, PatchEmbed):
        return int(embedding.patch_size[0])
    return None


def is_known(net: nn.Module) -> bool:
    """True if `cut_at_every_block` takes this net."""
    return isinstance(net, ConvNeXt) or size_multiple(net) is not None


def cut_at_every_block(net: Any, size: tuple[int, ...] | None) -> Blocks:
    """Return the blocks of a net without a classifier. A transformer's take only `size`, or else its own."""
    if isinstance(net, ConvNeXt):
        return _staged(net.stem, net.stages, [net.norm_pre, net.head])
    if isinstance(net, SwinTransformer | SwinTransformerV2):
        return _staged(net.patch_embed, net.layers, [net.norm, net.head])
    if isinstance(net, TorchvisionViT):
        blocks: Blocks = [[_TorchvisionTokens(net, size)], *([block] for block in net.encoder.layers)]
        blocks[-1] += [net.encoder.ln, _ClassToken(), *net.heads[:-1]]
        return blocks
    return _timm_vit(net)


def _staged(stem: nn.Module, stages: Any, end: list[nn.Module]) -> Blocks:
    blocks = [[stem]]
    for stage in stages:
        first, *rest = stage.blocks
        blocks += [[stage.downsample, first], *([block] for block in rest)]
    blocks[-1] += end
    return blocks


def _timm_vit(net: Any) -> Blocks:
    layers, norm = list(net.blocks), net.norm
    net.norm = nn.Identity()
    if getattr(net, "rope", None) is not None:
        layers = _with_rotary_embedding(net, layers)
    net.blocks = nn.Sequential()
    pooling = copy.deepcopy(net)
    for name, _ in [*net.named_children(), *net.named_parameters(recurse=False)]:
        delattr(net if name in _POOLING else pooling, name)
    blocks: Blocks = [[_Method(net, "forward_features")], *([layer] for layer in layers)]
    blocks[-1] += [norm, _Method(pooling, "forward_head")]
    return blocks


@torch.no_grad()
def _with_rotary_embedding(net: Any, layers: list[nn.Module]) -> list[nn.Module]:
    """Give each layer the rotary embedding that the net would pass to it, so that none crosses a cut."""
    recorders = [_RopeRecorder() for _ in layers]
    net.blocks = nn.ModuleList(recorders)
    net.eval().forward_features(torch.zeros(1, 3, *net.patch_embed.img_size))
    learned = bool(net.rope.state_dict())
    net.train().rope = None
    return [_RotaryBlock(layer, seen.rope, learned) for layer, seen in zip(layers, recorders, strict=True)]


class _RopeRecorder(nn.Module):
    def forward(self, tokens: Tensor, rope: Tensor, **_: Any) -> Tensor:
        self.rope = rope
        return tokens


class _RotaryBlock(nn.Module):
    """A transformer block with its own fixed rotary embedding. A learned one is stored with the weights."""

    def __init__(self, block: nn.Module, rope: Tensor, learned: bool) -> None:
        super().__init__()
        self.block = block
        self.register_buffer("rope", rope.clone(), persistent=learned)

    def forward(self, tokens: Tensor) -> Any:
        return self.block(tokens, rope=self.rope)


class _Method(nn.Module):
    """Calls one method of a net that has been stripped of the layers that the method does not need."""

    def __init__(self, net: nn.Module, method: str) -> None:
        super().__init__()
        self.net, self.method = net, method

    def forward(self, features: Tensor) -> Any:
        return getattr(self.net, self.method)(features)


class _TorchvisionTokens(nn.Module):
    """The layers of a torchvision ViT before its first block.

    The position embedding is resampled as by `interpolate_embeddings`, which takes only squares.
    """

    def __init__(self, net: Any, size: tuple[int, ...] | None) -> None:
        super().__init__()
        self.projection, self.class_token, self.dropout = net.conv_proj, net.class_token, net.encoder.dropout
        first, patches = net.encoder.pos_embedding.detach().tensor_split([1], dim=1)
        if size:
            grid = patches.mT.unflatten(2, (net.image_size // net.patch_size, -1))
            wanted = [side // net.patch_size for side in size]
            patches = (
                nn.functional.interpolate(grid, wanted, mode="bicubic", align_corners=True).flatten(2).mT
            )
        self.pos_embedding = nn.Parameter(torch.cat([first, patches], dim=1))

    def forward(self, images: Tensor) -> Any:
        patches = self.projection(images).flatten(2).mT
        tokens = torch.cat([self.class_token.expand(images.shape[0], -1, -1), patches], dim=1)
        return self.dropout(tokens + self.pos_embedding)


class _ClassToken(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]
