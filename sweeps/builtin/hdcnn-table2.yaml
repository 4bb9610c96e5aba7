# Table 2 of the HD-CNN paper, for CIFAR100-NIN: error, memory and time on one view.
data: {source: cifar100}
model: {backbone: nin}
recipe: paper
hierarchy: {K: 9, gamma: 5, max_size: 80}
gating: {beta: 6}
pq: {s: 2, k: 64, layers: {conv3: {s: 3, k: 64}}}
variants:
  uncompressed: {pq: null}
  ungated: {pq: null, gating.beta: null}
  no-shared-layers: {pq: null, gating.beta: null, model.shared: 0}
controls: [base, int8]
