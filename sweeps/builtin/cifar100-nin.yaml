# The paper's CIFAR100-NIN HD-CNN, in half an hour on two cores. The controls take about as long again.
data: {source: cifar100}
model: {backbone: nin}
base: {epochs: 14}
hierarchy: {K: 9, gamma: 5, max_size: 80}
fine: {epochs: 3}
gating: {beta: 1}
score: {views: 10}
controls: [base, equal_compute]
