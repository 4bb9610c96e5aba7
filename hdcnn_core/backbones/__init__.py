"""The table of built-in backbones. Importing this does not load torch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

LIBRARIES = ("timm/", "torchvision/")


@dataclass(frozen=True)
class Architecture:
    """The settings that decide a base net's layers, besides the data."""

    backbone: str
    """A name in `BACKBONES`, timm/NAME, torchvision/NAME, or an import path module:function."""
    batch_norm: bool
    dropout: float
    width: float = 1
    """Multiplies the width of every layer of the backbone."""
    head: tuple[int, ...] = ()
    """The widths of the hidden layers that follow the backbone."""
    head_dropout: float = 0
    aux_logits: bool = True
    """Keep the auxiliary classifiers of torchvision's Inception nets, as releases up to 0.5 did."""
    transform_input: bool = False
    """Have those nets rescale their input to the range that their pretrained weights expect."""
    image_size: int | None = None
    """The side that a torchvision ViT's pretrained weights were made for, unless it is 224."""
    size: int | None = None
    """The net first resizes its input to a square with this side."""
    interpolation: Literal["bilinear", "bicubic"] = "bilinear"
    crop: float | None = None
    """The crop's side, as a fraction of the image's, unless it is the backbone's own."""
    frozen: int | Literal["all"] = 0
    """How many of the first blocks keep their pretrained weights. A negative number counts from the end."""
    every_block: bool = False
    """Cut a ViT, Swin or ConvNeXt at each of its blocks. Releases up to 0.5 traced them like other nets."""
    input_size: tuple[int, ...] | None = None
    """The height and width for which such a transformer is built. None is its publisher's size."""

    @property
    def layout(self) -> Backbone:
        """The backbone's row of the table, with this net's crop."""
        row = backbone_of(self.backbone)
        return replace(row, crop=self.crop or row.crop, min_size=1 if self.size else row.min_size)


@dataclass(frozen=True)
class Backbone:
    blocks: str
    """Import path of a function from an `Architecture` to `Blocks`."""
    shared: int | None = None
    """How many blocks the components share by default. None is all but the last quarter."""
    crop: float = 1.0
    """The crop's side, as a fraction of the image's."""
    pad: float = 1 / 8
    """A crop may reach past the edge by this fraction of the side."""
    min_size: int = 1
    layers: tuple[str, ...] = ()
    """The authors' names for its convolutions and hidden layers. Without them: layer1, layer2 and so on."""

    def window(self, image_size: Sequence[int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the crop's size for such an image, and how far the crop may move from the centre."""
        pairs = [(side, round(side * (1 - self.crop) / 2)) for side in image_size]
        return (
            tuple(side - 2 * margin for side, margin in pairs),
            tuple(margin + int(side * self.pad) for side, margin in pairs),
        )


def _nin_layers(blocks: int) -> tuple[str, ...]:
    names = [(f"conv{n}", f"cccp{2 * n - 1}", f"cccp{2 * n}") for n in range(1, blocks + 1)]
    return tuple(name for block in names for name in block)[:-1]


_VGG_LAYERS = (
    *(f"conv{block}_{n + 1}" for block, depth in enumerate((2, 2, 3, 3, 3), 1) for n in range(depth)),
    "fc6",
    "fc7",
)

BACKBONES = {
    "nin": Backbone("nin:cifar100_nin", 1, crop=26 / 32, pad=0, min_size=8, layers=_nin_layers(3)),
    "nin_double": Backbone("nin:double_nin", 1, crop=26 / 32, pad=0, min_size=8, layers=_nin_layers(3)),
    "imagenet_nin": Backbone("nin:imagenet_nin", 3, crop=7 / 8, pad=0, min_size=48, layers=_nin_layers(4)),
    "vgg16": Backbone("vgg:vgg16", 4, crop=7 / 8, pad=0, layers=_VGG_LAYERS),
    "cnn1": Backbone("vgg:cnn1", 2, pad=0.1),
    "cnn2": Backbone("vgg:cnn2", 3, pad=0.1),
    "cnn3": Backbone("vgg:cnn3", 3, pad=0.1),
    "resnet20": Backbone("residual:resnet20", 3),
    "compact": Backbone("residual:compact", 3, min_size=2),
    "tiny": Backbone("tiny:tiny", 1),
}
EXTERNAL = Backbone("external:blocks")


def is_users_own(name: str) -> bool:
    return name not in BACKBONES and not name.startswith(LIBRARIES)


def backbone_of(name: str) -> Backbone:
    return BACKBONES.get(name, EXTERNAL)
