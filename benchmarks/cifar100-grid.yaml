# 2 K × 2 γ × 2 PQ × 4 β on all of CIFAR-100, with a schedule short enough for two CPU cores.
# hdsweep run benchmarks/cifar100-grid.yaml data.source=FOLDER_OF_PARQUET_FILES
name: cifar100-grid
data: {source: cifar100}
model: {backbone: nin}
augment: {alternate: false}
base: {epochs: 10, label_smoothing: 0}
fine: {epochs: 2, label_smoothing: 0}
compression: {delta: false}
gating: {mixture: paper}
space:
  hierarchy.K: [5, 9]
  hierarchy.gamma: [null, 5]
  pq: [null, {s: 2, k: 64}]
  gating.beta: [1, 2, 6, null]
search:
  objectives: [val_error, flops, model_bytes]
