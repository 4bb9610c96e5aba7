# The FC study on the digits: a shallow and a deep net, each on a deeper and a wider set of 510 images.
study: fc
data: {source: digits}
model: {width: 0.125}
base: {epochs: 6, batch_size: 32, lr: 0.008}
space:
  model.backbone: [cnn1, cnn3]
  data: [{classes: 3, per_class: 170}, {classes: 10, per_class: 51}]
search: {max_width: 128, seeds: 3}
