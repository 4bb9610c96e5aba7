# The FC paper's "setting 1": half of the classes of Tiny ImageNet. It does not say which half.
study: fc
recipe: paper
data: {source: tiny-imagenet, classes: 100}
space:
  model.backbone: [cnn1, cnn2, cnn3]
search: {sampler: greedy, seeds: 3}
