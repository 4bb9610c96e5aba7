# Table 1 of the HD-CNN paper: ten-view errors on CIFAR-100.
data: {source: cifar100}
model: {backbone: nin}
recipe: paper
hierarchy: {K: 9, gamma: 5, max_size: 80}
finetune: {lambda: 20}
score: {views: 10}
variants:
  no-finetuning: {finetune: null}
  no-consistency: {finetune.lambda: 0}
controls: [base, double_width, ensemble, equal_compute]
