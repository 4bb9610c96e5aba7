# The paper's CIFAR100-NIN HD-CNN, sized for an hour on two cores. Its controls take about as long again.
data: {source: cifar100}  # override data.source with your copy
model: {backbone: nin}
base: {epochs: 20}
hierarchy: {K: 9, gamma: 5, max_size: 80}
fine: {epochs: 4}
gating: {beta: 6, blend: 0.3}
score: {views: 10}
controls: [base, equal_compute]
