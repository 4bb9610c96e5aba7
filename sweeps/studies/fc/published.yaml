# The figures of Basha et al. (2019). Accuracies are percentages: the best test accuracy of one run over all its epochs.
# A data set is known by its number of classes, its number of labelled images, and a class that it has.
cifar10:
  known_by: {classes: 10, images: 60000, names: [automobile]}
  table5: {per_class: 5000, train: 50000, validation: 10000}
  table4:
    cnn1: {head: [4096, 4096, 64], accuracy: 90.77}
    cnn2: {head: [4096, 256], accuracy: 92.29}
    cnn3: {head: [1024], accuracy: 92.22}
  table3:  # by hidden widths
    cnn1: {"": 44.29, "10": 88.67, "16": 88.72, "32": 88.93, "64": 89.72, "128": 89.2, "256": 89.23, "512": 88.95,
           "1024": 89.56, "2048": 87.4, "4096": 86.27, "64 64": 89.35, "128 64": 89.71, "256 64": 89.79,
           "512 64": 89.88, "1024 64": 90, "2048 64": 90.28, "4096 64": 90.59, "4096 4096 64": 90.77,
           "4096 4096 4096 64": 90.74}
    cnn2: {"": 91.46, "10": 91.14, "16": 91.58, "32": 91.99, "64": 91.82, "128": 91.86, "256": 92.02, "512": 90.98,
           "1024": 91.54, "2048": 91.27, "4096": 87.51, "256 256": 91.97, "512 256": 91.92, "1024 256": 91.53,
           "2048 256": 91.95, "4096 256": 92.29, "4096 4096 256": 91.64}
    cnn3: {"": 92.05, "10": 91.03, "16": 91.77, "32": 92.02, "64": 91.8, "128": 89.2, "256": 89.23, "512": 91.78,
           "1024": 92.22, "2048": 91.59, "4096": 90.68, "1024 1024": 91.27, "2048 1024": 91.43, "4096 1024": 91.94}
cifar100:
  known_by: {classes: 100, images: 60000, names: [aquarium_fish]}
  table5: {per_class: 500, train: 50000, validation: 10000}
  table4:
    cnn1: {head: [4096, 4096, 2048], accuracy: 69.21}
    cnn2: {head: [4096], accuracy: 62.28}
    cnn3: {head: [], accuracy: 66.98}
tiny-imagenet:
  known_by: {classes: 200, images: 110000, names: [n01443537, goldfish]}
  table5: {per_class: 500, train: 80000, validation: 20000}
  table4:
    cnn1: {head: [4096, 4096, 1024], accuracy: 50.1}
    cnn2: {head: [512], accuracy: 41.84}  # [1024] ties with it
    cnn3: {head: [], accuracy: 40.27}
crc:
  known_by: {classes: 4, images: 22444, names: [fibroblast]}
  table5: {per_class: 4489, train: 17955, validation: 4489}
  table4:
    cnn1: {head: [2048, 256], accuracy: 82.53}
    cnn2: {head: [512], accuracy: 84.89}
    cnn3: {head: [128], accuracy: 84.94}
