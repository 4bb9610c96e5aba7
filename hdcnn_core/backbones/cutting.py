"""Cuts an external net into blocks, by tracing it with torch.fx."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode

from hdcnn_core.backbones.layers import Blocks


class End(nn.Module):
    """Replaces a net's classifier. Its input is the features, and nothing after it runs."""

    def forward(self, features: Tensor) -> Tensor:
        raise _Ended(features)


class _Ended(Exception):
    pass


class _ViewAsReshape(TorchFunctionMode):
    """Turns `view` into `reshape`, since `x.view(len(x), -1)` fails on channels-last tensors."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is Tensor.view and args[1:] and not isinstance(args[1], torch.dtype):
            func = Tensor.reshape
        return func(*args, **kwargs or {})


class _Block(nn.Sequential):
    def forward(self, features: Tensor) -> Any:
        try:
            with _ViewAsReshape():
                return functools.reduce(lambda passed, part: part(passed), self, features)
        except _Ended as ended:
            return ended.args[0]


class _BlockTracer(fx.Tracer):
    """Traces into plain `nn.Sequential`s and the modules that contain `End`. Other modules stay whole."""

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        on_the_way = module_qualified_name == "0" or any(isinstance(inner, End) for inner in m.modules())
        return isinstance(m, End) or not (on_the_way or type(m).forward is nn.Sequential.forward)


def as_one_block(net: nn.Module) -> nn.Module:
    """Return a module that runs the net as far as its `End`."""
    return _Block(net)


def cut_into_blocks(net: nn.Module) -> Blocks:
    """Cut the net where a single tensor passes. Each such part with a weight matrix starts a block.

    A net whose graph depends on its input, or on whether it is training, stays one block.
    """
    root = nn.Sequential(net)  # which calls it with an image alone, so other arguments keep their defaults
    try:
        training, evaluating = (_trace(root.train(mode)) for mode in (True, False))
    except ValueError, TypeError, RuntimeError, AssertionError:  # as code fails on symbolic tensors
        return [[_Block(net)]]
    for pair in zip(list(training.nodes), list(evaluating.nodes), strict=False):
        if [node.kwargs.get("training") for node in pair] == [True, False]:  # as in functional dropout
            for node in pair:
                with node.graph.inserting_before(node):
                    node.update_kwarg("training", node.graph.create_node("get_attr", "training"))
    if str(training) != str(evaluating):
        return [[_Block(net)]]
    blocks: list[list[nn.Module]] = [[]]
    for part in _parts(root, evaluating):
        if _has_matrix(part) and any(map(_has_matrix, blocks[-1])):
            blocks.append([])
        blocks[-1].append(part)
    return [[_Block(*parts)] for parts in blocks]


def _trace(root: nn.Module) -> fx.Graph:
    def before_the_end(node: fx.Node) -> bool:
        return not (node.op == "call_module" and isinstance(root.get_submodule(str(node.target)), End))

    graph = _BlockTracer().trace(root)
    *after, output = list(itertools.dropwhile(before_the_end, graph.nodes)) or list(graph.nodes)[-1:]
    if after:
        output.args = after[0].args
    for node in reversed(after):
        graph.erase_node(node)
    return graph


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
