# The most accurate HD-CNN found for CIFAR-100 in an hour on two cores. The other rows take as long again.
data: {source: cifar100}
model: {backbone: compact, width: 1.25}
augment: {cutout: 0.25}
base: {epochs: 32, batch_size: 256, lr: 0.02}
hierarchy: {K: 9, gamma: 5}
fine: {epochs: 9, batch_size: 256, lr: 0.012}
pq: {s: 2, k: 256}
compression: {shared_centres: true}
gating: {beta: 0.8, confidence: 0.4}
score: {views: 10}
variants:
  ungated-uncompressed: {pq: null, gating: {beta: null, confidence: null}}
controls: [base, equal_compute]
