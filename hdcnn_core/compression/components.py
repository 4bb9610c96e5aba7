"""A fine component whose weight matrices stay compressed, in its file and while it runs."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from hdcnn_core.compression.quantization import quantize, reconstruct, to_int8
from hdcnn_core.errors import InfeasibleError, suggestion
from hdcnn_core.models.nets import BaseNet, Component, matrix_layers

Codes = tuple[int, int] | None
"""A layer's (s, k), if it is product-quantised."""


def compress(
    state: Mapping[str, Tensor],
    base: BaseNet,
    default: Codes,
    layers: Mapping[str, Codes],
    *,
    delta: bool,
    shared_centres: bool,
    int8: bool,
    seed: int,
) -> dict[str, Tensor]:
    """Return a component's state with `NAME:PART` tensors in place of each compressed weight `NAME`.

    With `delta`, the codes quantise the difference from a multiple of the coarse component's weight. With
    `int8`, each layer that has no (s, k) is stored as int8. The classifier is never compressed.
    """
    paths = base.rear_layers()
    for name in layers.keys() - paths.keys():
        raise InfeasibleError(f"pq.layers: the components have no {name}; {suggestion(name, paths)}")
    plan = {f"{path}.weight": (name, layers.get(name, default)) for name, path in paths.items()}
    for weight, (name, codes) in plan.items():
        field = f"pq.layers.{name}" if name in layers else "pq"
        rows, columns = state[weight].flatten(1).shape
        if codes and codes[1] > rows and not shared_centres:
            raise InfeasibleError(f"{field}.k: {codes[1]} is above the {rows} rows of {name}")
        if codes and codes[0] > columns:
            raise InfeasibleError(f"{field}.s: {codes[0]} is above the {columns} columns of {name}")

    generator, compressed = torch.Generator().manual_seed(seed), dict(state)
    for weight, (_, codes) in sorted(plan.items()):
        parts, matrix = {}, state[weight].flatten(1)
        if codes:
            if delta:
                origin = base.rear.get_parameter(weight).detach().flatten(1)
                parts["share"] = (matrix * origin).sum() / origin.square().sum().clamp(min=1e-30)
                matrix = matrix - parts["share"] * origin
            parts["centres"], parts["codes"] = quantize(matrix, *codes, generator, shared_centres)
        elif int8:
            parts["int8"], parts["steps"] = to_int8(matrix)
        if parts:
            del compressed[weight]
            compressed |= {f"{weight}:{part}": tensor for part, tensor in parts.items()}
    return compressed


def load_component(base: BaseNet, state: Mapping[str, Tensor]) -> Component:
    """Build a component from its state. A compressed weight is decoded only while the component runs."""
    component = base.rear.for_classes(range(len(state["classifier.bias"])))
    component.load_state_dict({name: state.get(name, old) for name, old in component.state_dict().items()})
    for path, layer in matrix_layers(component).items():
        if (weight := f"{path}.weight") not in state:
            layer.weight = nn.Parameter(layer.weight.new_empty(0))
            decoder = _Decoder(_parts(state, weight), base.rear.get_parameter(weight).detach())
            parametrize.register_parametrization(layer, "weight", decoder, unsafe=True)
    return component.eval()


def is_compressed(component: Component) -> bool:
    return any(isinstance(part, _Decoder) for part in component.modules())


def decompress(base: BaseNet, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return a component's state with each compressed weight decoded."""
    weights = {name.partition(":")[0] for name in state if ":" in name}
    return {name: tensor for name, tensor in state.items() if ":" not in name} | {
        weight: _decode(_parts(state, weight), base.rear.get_parameter(weight).detach()) for weight in weights
    }


class _Decoder(nn.Module):
    def __init__(self, parts: Mapping[str, Tensor], origin: Tensor) -> None:
        super().__init__()
        self.names = {*parts, "origin"}
        for name, tensor in {**parts, "origin": origin}.items():
            self.register_buffer(name, tensor)

    def forward(self, _: Tensor) -> Tensor:
        parts = {name: self.get_buffer(name) for name in self.names}
        return _decode(parts, parts["origin"])


def _parts(state: Mapping[str, Tensor], weight: str) -> dict[str, Tensor]:
    return {name.partition(":")[2]: t for name, t in state.items() if name.startswith(f"{weight}:")}


def _decode(parts: Mapping[str, Tensor], origin: Tensor) -> Tensor:
    if "int8" in parts:
        return (parts["int8"] * parts["steps"]).view(origin.shape)
    weight = reconstruct(parts["centres"], parts["codes"], origin[0].numel()).reshape(origin.shape)
    return torch.addcmul(weight, origin, parts["share"]) if "share" in parts else weight
