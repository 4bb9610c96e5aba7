# Figure 4 of the HD-CNN paper: components run and top-5 error against β, for ImageNet-NIN.
data: {source: imagenet, size: 256}  # override data.source with your copy
model: {backbone: imagenet_nin}
recipe: paper
hierarchy: {K: 89, gamma: 5, max_size: 200}
space:
  gating.beta: [1, 2, 4, 6, 8, 10, null]
search: {objectives: [val_top5_error, components_run], finalists: 7}
controls: [base]
