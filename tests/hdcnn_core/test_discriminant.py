import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.covariance import shrunk_covariance
from torch import nn

from hdcnn_core.models.discriminant import best_scale, fit_discriminant
from tests.nets import seeded


def blobs(seed, count=60, width=8, classes=3):
    labels = torch.arange(count) ** 2 % 7 % classes
    features = torch.randn(count, width, generator=seeded(seed)) + labels[:, None]
    return 50 + features * torch.logspace(-1, 1, width), labels


@given(st.integers(0, 1000), st.floats(0.01, 1), st.integers(1, 60))
def test_it_is_lda_on_standardised_features_in_any_batches(seed, shrinkage, batch_size):
    features, labels = blobs(seed)
    fit_discriminant(
        head := nn.Linear(8, 3),
        zip(features.split(batch_size), labels.split(batch_size), strict=True),
        shrinkage,
    )

    x, y = features.double().numpy(), labels.numpy()
    x = (x - x.mean(0)) / x.std(0)
    means = np.array([x[y == c].mean(0) for c in range(3)])
    precision = np.linalg.inv(shrunk_covariance(np.cov((x - means[y]).T, bias=True), shrinkage))
    distances = np.einsum("ncd,de,nce->nc", x[:, None] - means, precision, x[:, None] - means)
    expected = torch.tensor(np.log(np.bincount(y) / len(y)) - distances / 2).softmax(dim=1)
    torch.testing.assert_close(head(features).softmax(dim=1), expected.float(), atol=2e-3, rtol=0)


def test_constant_features_and_absent_classes_do_no_harm():
    features, labels = blobs(0)
    features[:, 0] = 0
    fit_discriminant(head := nn.Linear(8, 4), [(features, labels)], 0.2)
    assert head(features).isfinite().all()
    assert (head(features).argmax(dim=1) == labels).float().mean() > 0.8
    assert 3 not in head(features).argmax(dim=1)


def test_the_scale_undoes_overconfidence():
    logits = 2 * torch.randn(5000, 5, generator=seeded())
    labels = torch.multinomial(logits.softmax(dim=1), 1, generator=seeded())[:, 0]
    assert best_scale(20 * logits, labels) == pytest.approx(1 / 20, rel=0.15)
