# Table 3 of the FC paper: every head that its search tries on CIFAR-10.
study: fc
recipe: paper
data: {source: cifar10}
space:
  model.backbone: [cnn1, cnn2, cnn3]
search: {sampler: greedy, seeds: 3}
