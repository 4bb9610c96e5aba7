# The FC paper's search on a deeper and a wider set of 10,000 images, with nets narrow enough for a CPU.
# hdsweep run benchmarks/fc-study.yaml, from a folder that holds cifar10-10k/ and cifar100/
study: fc
model: {width: 0.125}
base: {epochs: 8, held_out: false}  # as in docs/measurements.md
space:
  model.backbone: [cnn1, cnn3]
  data: [{source: cifar10-10k}, {source: cifar100, per_class: 100}]
search: {sampler: greedy, seeds: 4}
