# Real data, split at random as in Lefkovits et al., with a short training at a small input size.
data: {source: wilches}
split: {protocol: random, captures: labelled}  # its authors count every image as a capture
grid:
  networks: [4conv2fc, 6conv2fc, alexnet, vgg16, resnet50, squeezenet]
  variants: [orig, inhclahe, coded, segment]
train:
  epochs: 10
  loss: cosface
  label_smoothing: 0.1
  augment: {rotate: 4.0, shift: 0.025, stretch: 0.04, warp: 0.01, contrast: 0.05, veins: 0.0, blur: 0.0}
networks:
  alexnet: {epochs_scale: 2.5}
  vgg16: {epochs_scale: 1.2, size_scale: 0.67}
  resnet50: {epochs_scale: 1.0, size_scale: 1.0}
  squeezenet: {epochs_scale: 2.0, size_scale: 1.67}
