# A small synthetic dataset: every stage runs, on any machine, in minutes.
data:
  source: synthetic
  synthetic: {people: 8, images: 4}
split: {protocol: random, validation: 0.1, test: 0.5, captures: labelled}
grid:
  networks: [4conv2fc, 6conv2fc, alexnet, vgg16, resnet50, squeezenet, veinnet]
  variants: [orig, inhclahe, coded, segment]
  poolings: [psp_lmp, unmasked_conv5_2, max, vlad]
  matchers: [ridge, veinnet, rootsift, lbp, miura]
train:
  epochs: 5
  batch_size: 16
  loss: softmax
  label_smoothing: 0.1
  augment: {rotate: 4.0, shift: 0.03, stretch: 0.04, warp: 0.01, veins: 0.0, blur: 0.0}
  precision: fp32  # so that the metrics of any two machines differ by little, and `veinid gate` can be strict
vgg: {precision: fp32}
networks:
  alexnet: {epochs_scale: 2.0, size_scale: 1.5}
  vgg16: {lr_scale: 0.3, epochs_scale: 1.2, size_scale: 0.67}
  resnet50: {epochs_scale: 0.8, size_scale: 1.0}
  squeezenet: {epochs_scale: 4.0, size_scale: 1.5}
