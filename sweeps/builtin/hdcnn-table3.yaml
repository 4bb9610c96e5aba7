# Table 3 of the HD-CNN paper: ten-view errors of ImageNet-NIN.
data: {source: imagenet, size: 256}  # override data.source with your copy
model: {backbone: imagenet_nin}
recipe: paper
hierarchy: {K: 89, gamma: 5, max_size: 200}
score: {views: 10}
variants:
  three-base-nets: {hierarchy: null, ensemble: 3}
  disjoint: {hierarchy.gamma: null}
controls: [base, equal_compute]
