# `paper`'s 6conv-2FC and ResNet-50 on inhclahe for 30 epochs each: the part of `paper` that is feasible on a CPU.
extends: paper
grid: {networks: [6conv2fc, resnet50], variants: [inhclahe]}
train: {epochs: 30}
networks:
  resnet50: {epochs_scale: 1.0}
