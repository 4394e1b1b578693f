# The base of Lefkovits et al.'s sweep of learning rates and optimizers: 6conv-2FC with their training configuration.
extends: paper
grid: {networks: [6conv2fc], variants: [inhclahe]}
bias: {n4: fast}
train: {epochs: 20, size: 48}
