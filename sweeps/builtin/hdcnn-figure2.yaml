# Figure 2 of the HD-CNN paper: ten-view error on CIFAR-100 against the number of coarse categories.
data: {source: cifar100}
model: {backbone: nin}
recipe: paper
hierarchy: {max_size: 80}
score: {views: 10}
space:
  hierarchy.K: [5, 9, 14, 19]
  hierarchy.gamma: [null, 2, 5]
search: {finalists: 12}
variants:
  two-hd-cnns: {ensemble: 2}
controls: [base]
