# Real data, subject-disjoint: the test subjects are 57 to 113, of whom a fifth are never enrolled (non-mated probes).
extends: wilches-sessions
split: {protocol: unseen, validation: 0.1, test: 0.5}
grid:
  networks: [4conv2fc, resnet50, veinnet]
  poolings: [psp_lmp]
  matchers: [ridge, veinnet, rootsift]
train:
  augment: {twins: 3}
fusions: null
