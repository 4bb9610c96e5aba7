# Table 2 of the HD-CNN paper, for VGG-16.
data: {source: imagenet, size: 256}  # override data.source with your copy
model: {backbone: vgg16}
recipe: paper
hierarchy: {K: 84, gamma: 5, max_size: 200}
pq: {layers: {fc6: {s: 14, k: 64}, fc7: {s: 4, k: 256}}}
gating: {beta: 8}
controls: [base]
