# The FC paper's comparison of losses: each best head of fc-table4, trained again with the hinge loss.
study: fc
recipe: paper
space:
  model.backbone: [cnn1, cnn2, cnn3]
  data.source: [cifar10, cifar100, tiny-imagenet, crc]  # ./crc is your copy of CRCHistoPhenotypes
search: {sampler: greedy, seeds: 3}
variants:
  hinge: {base.loss: hinge}
