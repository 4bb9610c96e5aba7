# All four knobs of HD-CNN on the digits that ship with scikit-learn: 24 trials from one base net.
name: quickstart
data: {source: digits}
model: {backbone: tiny}
base: {epochs: 12}
fine: {epochs: 4}
space:
  hierarchy.K: [2, 3]
  hierarchy.gamma: [null, 20]  # null: disjoint groups. Digits are seldom confused, so overlap takes a large γ.
  pq: [null, {s: 4, k: 16}]    # null: no compression
  gating.beta: [1, 4, null]    # null: run every component
search:
  objectives: [val_error, flops, model_bytes]
