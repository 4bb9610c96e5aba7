# What each recipe gives the fields that a sweep file leaves out, where that differs from `settings.py`.
# The entries that apply do so in this order: `any`, the backbone's own, `pretrained`, `flat` (no hierarchy),
# `frozen` or `partly frozen`, and for each stage whose optimizer is written, `OPTIMIZER` or `pretrained OPTIMIZER`.
# That one is skipped where a frozen entry is made for the same optimizer. `warm start` comes last.
# docs/recipes.md has the reasons.
# A study takes the recipe `RECIPE STUDY`, where there is one.
# When a default changes, `recipes._reconstructed` must learn the old one.
fast:
  any:
    data: {version: 2, resize: null}
    augment: {alternate: true}
    base: {label_smoothing: 0.2, calibrate: true}
    fine: {label_smoothing: 0.2}
    compression: {delta: true}
    gating: {mixture: by_class}
  cnn1:  # its classifier has tens of thousands of inputs
    {base: {fan_in: 256}, fine: {fan_in: 256}, finetune: {fan_in: 256}}
  pretrained: &pretrained
    base: {optimizer: adamw, epochs: 4, lr: 0.001, weight_decay: 0.05, layer_decay: 0.75, classifier_boost: 10}
    fine: {optimizer: adamw, epochs: 1, lr: 0.0002, weight_decay: 0.05, layer_decay: 0.75}
    finetune: {optimizer: adamw, lr: 0.00005, weight_decay: 0.05, layer_decay: 0.75}
  flat:
    base: {held_out: true}
  frozen:
    base: {optimizer: adamw, epochs: 10, lr: 0.003, weight_decay: 0.01, classifier_boost: 1, label_smoothing: 0.1}
    fine: {optimizer: adamw, epochs: 10, lr: 0.003, weight_decay: 0.01, label_smoothing: 0.1}
  sgd:
    base: {lr: 0.2, weight_decay: 0.0005}
    fine: {lr: 0.05, weight_decay: 0.0005}
    finetune: {lr: 0.002, weight_decay: 0.0005}
  pretrained sgd:
    base: {lr: 0.02, weight_decay: 0.0001, classifier_boost: 1, layer_decay: 1}
    fine: {lr: 0.01, weight_decay: 0.0001, layer_decay: 1}
    finetune: {lr: 0.001, weight_decay: 0.0001, layer_decay: 1}
  adamw:
    base: {lr: 0.004, weight_decay: 0.05}
    fine: {lr: 0.001, weight_decay: 0.05}
    finetune: {lr: 0.0001, weight_decay: 0.05}
  pretrained adamw: *pretrained
  partly frozen: *pretrained
  warm start:
    base: {label_smoothing: 0, classifier_boost: 1}

paper fc:
  any: &fc
    data: {version: 2}
    augment: {rotate: 15, vertical: true}
    model: {dropout: 0.5, head_dropout: 0.5}
    base: {optimizer: sgd, nesterov: true, epochs: 250, iterations: null, batch_size: 128, lr: 0.1,
           weight_decay: 0.001, held_out: true, decay_factor: 0.5,
           decay_at: [0.08, 0.16, 0.24, 0.32, 0.4, 0.48, 0.56, 0.64, 0.72, 0.8, 0.88, 0.96]}  # every 20 epochs
  cnn1: &cnn1
    <<: *fc
    model: {dropout: 0.4, head_dropout: 0.5}

paper:
  any:
    data: {version: 2}
    finetunes: true
    base: {optimizer: sgd, iterations: 130000, batch_size: 100, lr: 0.01, weight_decay: 0.001,
           decay_at: [0.76923, 0.884615], held_out: true}  # after 100k and 115k
    fine: {optimizer: sgd, iterations: 25000, batch_size: 100, lr: 0.01, weight_decay: 0.001,
           decay_at: [0.24, 0.48, 0.72, 0.96], warm_classifier: false}  # every 6k
    finetune: {optimizer: sgd, iterations: 20000, batch_size: 256, lr: 0.001, weight_decay: 0.001,
               decay_at: [0.5]}
  nin: &nin
    model: {batch_norm: false, dropout: 0.5, zca: true, init: 0.05}
  nin_double: *nin
  cnn1: *cnn1
  cnn2: *fc
  cnn3: *fc
  imagenet_nin:
    finetunes: false
    model: {batch_norm: false, dropout: 0.5, init: he}
    base: {iterations: 450000, batch_size: 128, weight_decay: 0.0005, decay_at: [0.444444, 0.888888]}  # every 200k
    fine: {iterations: 40000, batch_size: 128, weight_decay: 0.0005, decay_at: [0.375, 0.75]}  # every 15k
  vgg16:
    finetunes: false
    model: {batch_norm: false, dropout: 0.5, init: he}
    augment: {scale: 2}
    base: {iterations: 370000, batch_size: 256, weight_decay: 0.0005, decay_at: [0.4, 0.7, 0.9]}
    fine: {iterations: 12000, batch_size: 256, lr: 0.001, weight_decay: 0.0005, decay_at: [0.333333, 0.666666]}  # every 4k
