# Table 2 of the HD-CNN paper, for ImageNet-NIN.
data: {source: imagenet, size: 256}  # override data.source with your copy
model: {backbone: imagenet_nin}
recipe: paper
hierarchy: {K: 89, gamma: 5, max_size: 200}
gating: {beta: 8}
pq: {layers: {conv4: {s: 3, k: 128}, cccp7: {s: 2, k: 256}}}
variants:
  uncompressed: {pq: null}
  ungated: {pq: null, gating.beta: null}
controls: [base, int8]
