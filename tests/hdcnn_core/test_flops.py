"""Operation counts against their closed formulas."""

import pytest
import timm
import torch
from torch import nn

from hdcnn_core.backbones import Architecture
from hdcnn_core.models.nets import BaseNet, count_flops

TOKENS, WIDTH, HEADS, HIDDEN = 10, 24, 2, 40
ATTENTION, PROJECTIONS, MLP = 4 * TOKENS**2 * WIDTH, 8 * TOKENS * WIDTH**2, 4 * TOKENS * WIDTH * HIDDEN
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"))


class DotProduct(nn.Module):
    def forward(self, tokens):
        heads = tokens.unflatten(2, (HEADS, -1)).transpose(1, 2)
        return nn.functional.scaled_dot_product_attention(heads, heads, heads)


class SelfAttention(nn.MultiheadAttention):
    def forward(self, tokens):
        return super().forward(tokens, tokens, tokens, need_weights=False)


@pytest.mark.parametrize("device", ["cpu", "meta", CUDA])
def test_attention_counts_the_same_on_every_device(device):
    layer = nn.TransformerEncoderLayer(WIDTH, HEADS, HIDDEN, batch_first=True)
    expected = {
        DotProduct(): ATTENTION,
        SelfAttention(WIDTH, HEADS, batch_first=True): ATTENTION + PROJECTIONS,
        layer: ATTENTION + PROJECTIONS + MLP,
        nn.TransformerEncoder(layer, 2): 2 * (ATTENTION + PROJECTIONS + MLP),
    }
    tokens = torch.zeros(1, TOKENS, WIDTH, device=device)
    assert [count_flops(module.to(device).eval(), tokens) for module in expected] == list(expected.values())
    assert torch.backends.mha.get_fastpath_enabled()


def test_a_vision_transformer():
    vit = timm.create_model("test_vit")
    (side, _), (patch, _) = vit.patch_embed.img_size, vit.patch_embed.patch_size
    tokens, width, hidden = 1 + (side // patch) ** 2, vit.embed_dim, vit.blocks[0].mlp.fc1.out_features
    block = 4 * tokens**2 * width + 8 * tokens * width**2 + 4 * tokens * width * hidden
    net = BaseNet(Architecture("timm/test_vit", True, 0), 5, (side, side)).eval()
    expected = 2 * 3 * side**2 * width + len(vit.blocks) * block + 2 * width * 5
    assert count_flops(net, torch.zeros(1, 3, side, side)) == expected
