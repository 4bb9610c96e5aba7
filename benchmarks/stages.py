"""Fine-tuning and product quantisation of an exported HD-CNN, each beside the plain way to do it.

    python benchmarks/stages.py MODEL [--rounds 3]

Both sides have a worker's environment. Speed does not depend on what the images show, so they are noise.
"""

import argparse
from pathlib import Path

import torch
from plain import every_component, quantised
from processes import in_a_new_process
from side_by_side import side_by_side

from hdcnn_core.compression.quantization import quantize, reconstruct
from hdcnn_core.deploy.loading import load_member
from hdcnn_core.deploy.package import Package
from hdcnn_core.device import Compute
from hdcnn_core.models.nets import matrix_layers
from hdcnn_core.training.finetuning import FinetuningLoss

BATCH = 256


def finetuning(name, base, groups, crop, compute, rounds):
    classes = base.rear.classifier.out_features
    fine = {k: base.rear.for_classes(group) for k, group in enumerate(groups)}
    model = (
        compute.place(FinetuningLoss(base, fine, groups, torch.ones(classes), 20)).train().requires_grad_()
    )
    pixels = torch.randint(256, (BATCH, *crop, 3), device=compute.device).permute(0, 3, 1, 2)
    labels = torch.randint(classes, (BATCH,), device=compute.device)

    def step(loss):
        with compute.autocast():
            value = loss(pixels, labels)
        value.backward()
        return value.item()

    sides = (lambda: step(lambda *batch: every_component(model, groups, *batch)), lambda: step(model))
    for warm_up in sides:
        warm_up()
    overlap = sum(map(len, groups)) / classes
    losses = side_by_side(f"fine-tuning, {name} ({overlap:.1f} groups a class)", *sides, rounds)
    print("  losses {1:.4f} against {0:.4f}".format(*losses))


def quantisation(component, s, k, rounds):
    matrices = [layer.weight.detach().flatten(1) for layer in matrix_layers(component).values()]

    def by_scikit_learn():
        return [quantised(matrix.cpu(), s, k) for matrix in matrices]

    def ours():
        generator = torch.Generator().manual_seed(0)
        return [reconstruct(*quantize(each, s, k, generator), each.shape[1]).cpu() for each in matrices]

    quantised(matrices[0].cpu(), s, k)  # starts its processes
    theirs, error = (
        sum(
            float((near - matrix.cpu()).square().sum())
            for near, matrix in zip(rebuilt, matrices, strict=True)
        )
        for rebuilt in side_by_side(f"PQ ({s}, {k}) of a component", by_scikit_learn, ours, rounds)
    )
    print(f"  squared error {error / theirs - 1:+.1%} against scikit-learn's")


def measure(options):
    package, compute = Package.open(options.model, False), Compute.best()
    [member], crop = package.description.members, package.description.preprocessing.crop
    model, own = load_member(package, member, compute), [list(group) for group in member.gate.groups]
    print(f"{options.model}: {compute.describe()}")
    for s, k in ((2, 64), (4, 32)):
        quantisation(next(iter(model.fine.values())), s, k, options.rounds)
    classes = range(len(package.description.classes))
    disjoint = [list(classes[k :: len(own)]) for k in range(len(own))]
    for name, groups in (("disjoint", disjoint), ("the model's groups", own)):
        finetuning(name, model.base, groups, crop, compute, options.rounds)


if __name__ == "__main__":
    from ray_jobs.cluster.connection import WORKER_ENVIRONMENT  # `gpu.py` must not need Ray

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    in_a_new_process(measure, parser.parse_args(), environment=WORKER_ENVIRONMENT)
