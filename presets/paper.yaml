# Every parameter that Lefkovits et al. state, at 224×224, on real data. It needs a GPU.
# docs/methods.md lists what the paper leaves unspecified, and how veinid interprets it.
extends: wilches
grid: {poolings: [], pooling_inputs: [], matchers: []}
hand: {finder: threshold, crop: mask}
bias: {n4: itk, levels: 4, stretch: false}
variants:
  clahe: {tiles: 7, clip: 127.0}
  code: {sigma: 0.0, threshold: 0.5}
  centres: {valley: 4, width: 1}
train:
  lr: 0.01
  optimizer: sgd
  finetune_optimizer: momentum
  momentum: 0.9
  weight_decay: 0.0
  schedule: constant
  warmup: 0.0
  epochs: 400
  batch_size: 32
  size: 224
  loss: softmax
  init: pytorch
  label_smoothing: 0.0
  augment: {rotate: 10.0, shift: 0.0, stretch: 0.0, warp: 0.0, contrast: 0.0, veins: 0.0, blur: 0.0}
networks:
  4conv2fc: {weights: none, batch_norm: false, lr_scale: 1.0, epochs_scale: 1.0, size_scale: 1.0}
  6conv2fc: {weights: none, batch_norm: false, lr_scale: 1.0, epochs_scale: 1.0, size_scale: 1.0}
  alexnet: {weights: imagenet, batch_norm: false, lr_scale: 1.0, epochs_scale: 0.5, size_scale: 1.0}
  vgg16: {weights: imagenet, batch_norm: false, lr_scale: 1.0, epochs_scale: 0.5, size_scale: 1.0}
  resnet50: {weights: imagenet, batch_norm: false, lr_scale: 1.0, epochs_scale: 0.5, size_scale: 1.0}
  squeezenet: {model: squeezenet_relu, weights: imagenet, batch_norm: false, lr_scale: 1.0, epochs_scale: 0.5, size_scale: 1.0}
