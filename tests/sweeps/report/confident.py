"""The HD-CNN study with a further metric, which is maximised."""

from sweeps.api import Metric
from sweeps.studies.hdcnn.study import HDCNNStudy


def true_probability(probabilities, labels):
    return probabilities.gather(1, labels[:, None]).mean().item()


class Confident(HDCNNStudy):
    metrics = (*HDCNNStudy.metrics, Metric("val_true_probability", function=true_probability, maximize=True))
