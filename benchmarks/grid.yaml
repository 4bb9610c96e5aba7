# 4 K × 3 γ × 3 PQ × 5 β, on a part of CIFAR-100 that two CPU cores can manage.
name: grid
data: {source: cifar100, classes: 40, per_class: 50}
model: {backbone: nin}
base: {epochs: 12}
fine: {epochs: 2}
space:
  hierarchy.K: [5, 9, 14, 19]
  hierarchy.gamma: [null, 2, 5]
  pq: [null, {s: 2, k: 64}, {s: 4, k: 32}]
  gating.beta: [1, 2, 4, 6, 8]
search:
  objectives: [val_error, flops, model_bytes]
