# The controlled experiment that the FC paper lacks: a deeper and a wider set of 5,000 images, both from one source.
study: fc
data: {source: cifar100}
space:
  model.backbone: [cnn1, cnn3]
  data: [{classes: 10, per_class: 500}, {classes: 100, per_class: 50}]
search: {sampler: greedy, seeds: 3}
