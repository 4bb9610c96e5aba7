"""Builds an exported model's nets from its files."""

import safetensors.torch
from torch import Tensor, nn

from hdcnn_core.backbones.uninitialized import skipping_initialization
from hdcnn_core.compression.components import decompress, load_component
from hdcnn_core.deploy.description import Member
from hdcnn_core.deploy.own_code import importing_from
from hdcnn_core.deploy.package import Package
from hdcnn_core.device import Compute
from hdcnn_core.errors import InputError
from hdcnn_core.inference.costs import resident_bytes
from hdcnn_core.inference.hdcnn import HDCNN
from hdcnn_core.models.frozen import load_trained
from hdcnn_core.models.nets import BaseNet
from hdcnn_core.models.whitening import ZCA

DECODED_BYTES = 2**32
"""Components that would take more than this stay compressed, and are decoded for each batch."""


def load_member(package: Package, member: Member, compute: Compute) -> HDCNN:
    described = package.description
    options = {"weights": _tensors(package, member.backbone, compute)} if member.backbone else {}
    try:
        with importing_from(package), skipping_initialization():
            base = BaseNet(
                described.architecture, len(described.classes), described.preprocessing.crop, **options
            )
        load_trained(compute.place(base), _tensors(package, member.base, compute))
    except (ImportError, RuntimeError) as error:
        wanted = " ".join(f"{name}=={version}" for name, version in described.libraries.items())
        raise InputError(
            f"{described.architecture.backbone}: cannot be built as it was exported "
            f"({str(error).splitlines()[0]}); install {wanted}"
        ) from error
    base.eval().cut(member.shared)
    fits_decoded = resident_bytes([base.rear]) * len(member.fine) * len(described.members) <= DECODED_BYTES
    fine = {}
    for k, name in member.fine.items():
        state = _tensors(package, name, compute)
        fine[k] = load_component(base, decompress(base, state) if fits_decoded else state)
    return HDCNN(base.eval(), fine, compute)


def load_whitening(package: Package, compute: Compute) -> nn.Module:
    name = package.description.preprocessing.zca
    return ZCA(**_tensors(package, name, compute)) if name else nn.Identity()


def _tensors(package: Package, name: str, compute: Compute) -> dict[str, Tensor]:
    return {key: t.to(compute.device) for key, t in safetensors.torch.load(package.read(name)).items()}
