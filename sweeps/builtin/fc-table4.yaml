# Tables 4 and 5 and Figure 3 of the FC paper: the best head of each net on each data set.
study: fc
recipe: paper
space:
  model.backbone: [cnn1, cnn2, cnn3]
  data.source: [cifar10, cifar100, tiny-imagenet, crc]  # ./crc is your copy of CRCHistoPhenotypes
search: {sampler: greedy, seeds: 3}
