"""Product quantisation of a fine component's weights (section 6)."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from hdcnn_core.errors import InfeasibleError
from hdcnn_core.kmeans import kmeans

CODES, CENTRES = ":codes", ":centres"


def quantize(matrix: Tensor, s: int, k: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """For a matrix (m, n), the centres (n/s, k, s) and one-byte codes (n/s, m) of its segments.

    Where s does not divide n, the last segment is filled with zeros.
    """
    padded = nn.functional.pad(matrix, (0, -matrix.shape[1] % s))
    centres, codes = kmeans(padded.unflatten(1, (-1, s)).transpose(0, 1), k, generator)
    return centres, codes.to(torch.uint8)


def reconstruct(centres: Tensor, codes: Tensor, columns: int) -> Tensor:
    segments = centres.take_along_dim(codes.long()[:, :, None], dim=1)
    return segments.transpose(0, 1).flatten(1)[:, :columns]


def compress(state: Mapping[str, Tensor], s: int, k: int, seed: int) -> dict[str, Tensor]:
    """A component's state with codes and centres in place of each weight matrix but the classifier's."""
    matrices = {n: w.flatten(1) for n, w in state.items() if w.ndim > 1 and not n.startswith("classifier.")}
    rows = min(256, *(matrix.shape[0] for matrix in matrices.values()))
    columns = min(matrix.shape[1] for matrix in matrices.values())
    if k > rows:
        raise InfeasibleError(f"pq.k: {k} is above the {rows} rows of a layer of this backbone")
    if s > columns:
        raise InfeasibleError(f"pq.s: {s} is above the {columns} columns of a layer of this backbone")
    generator = torch.Generator().manual_seed(seed)
    compressed = {name: tensor for name, tensor in state.items() if name not in matrices}
    for name, matrix in sorted(matrices.items()):
        compressed[name + CENTRES], compressed[name + CODES] = quantize(matrix, s, k, generator)
    return compressed


def load_state(module: nn.Module, state: Mapping[str, Tensor]) -> None:
    """Load weights, compressed or not."""
    plain = {}
    for name, current in module.state_dict().items():
        if name + CODES in state:
            matrix = reconstruct(state[name + CENTRES], state[name + CODES], math.prod(current.shape[1:]))
            plain[name] = matrix.reshape(current.shape)
        else:
            plain[name] = state[name]
    module.load_state_dict(plain)
