"""Finds the blocks of a net that was written elsewhere."""

from collections.abc import Iterator

from torch import fx, nn

from hdcnn_core.backbones.layers import Blocks


class _Outline(fx.Tracer):
    """Follows a net's own `forward` and its plain sequences, and leaves every other module whole."""

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return module_qualified_name != "0" and type(m).forward is not nn.Sequential.forward


def cut_into_blocks(net: nn.Module) -> Blocks:
    """A cut can lie where one tensor is all that passes. A block starts at each such part with a matrix.

    A net whose outline depends on its input, or on whether it is training, stays one block.
    """
    root = nn.Sequential(
        net
    )  # which calls it with an image alone, so that other arguments keep their defaults
    try:
        training, evaluating = (_Outline().trace(root.train(mode)) for mode in (True, False))
    except (ValueError, TypeError, RuntimeError, AssertionError):  # as code fails on symbolic tensors
        return [[net]]
    if str(training) != str(evaluating):
        return [[net]]
    blocks: Blocks = [[]]
    for part in _parts(root, evaluating):
        if _has_matrix(part) and any(map(_has_matrix, blocks[-1])):
            blocks.append([])
        blocks[-1].append(part)
    return blocks


def _has_matrix(part: nn.Module) -> bool:
    return any(isinstance(layer, nn.Conv2d | nn.Linear) for layer in part.modules())


def _parts(net: nn.Module, graph: fx.Graph) -> Iterator[nn.Module]:
    image, *nodes, output = graph.nodes
    part = fx.Graph()
    copies = {image: part.placeholder("x")}
    waiting = {image: set(image.users)}
    for node in nodes:
        copies[node] = part.node_copy(node, copies.__getitem__)
        waiting = {value: left for value, users in waiting.items() if (left := users - {node})}
        if not waiting and node.op == "call_module" and output not in node.users:
            part.output(copies[node])
            yield fx.GraphModule(net, part)
            part = fx.Graph()
            copies = {node: part.placeholder("x")}
        waiting[node] = set(node.users)
    part.node_copy(output, copies.__getitem__)
    yield fx.GraphModule(net, part)
