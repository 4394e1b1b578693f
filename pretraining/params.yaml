# The parameters of the shipped weights. docs/veinnet.md and docs/finder.md describe the methods.

# The synthetic images from which veinnet's views are composed.
assets:
  vein_patterns: 20000  # number of vein patterns
  anatomical_fraction: 0.75  # fraction of them that drain the fingers into the forearm; the others are trees and meshes
  hands: 2000  # number of hands without veins
  seed: 0  # random seed of the generator

# A batch of views: two of each identity. The identities of a group are hard negatives for each other.
views:
  groups: 12  # number of groups per batch
  group_size: 8  # number of identities per group
  shared_hand_probability: 0.7  # probability that the identities of a group have the same hand shape
  pose_jitter: 0.7  # factor on the rotation, scaling, translation and deformation between two views
  max_noise: 0.38  # pixel noise of the worst sensor, as a fraction of its vein contrast
  min_noise: 0.025  # likewise for the best sensor

# The training of veinnet.
veinnet:
  view_count: 2048000  # number of views in the whole training
  lr: 0.006  # peak learning rate of AdamW, which then falls linearly to 0
  weight_decay: 0.05  # decoupled weight decay coefficient
  warmup: 0.04  # length of the linear learning rate warm-up, as a fraction of the steps
  temperature: 0.07  # temperature of the InfoNCE loss
  margin: 0.15  # additive margin on the cosine of a mated pair
  device: auto  # device: auto (a GPU if torch can use one) | cpu | cuda
  seed: 0  # random seed of the initialization and the views

# The training of the detector's proposal network, `survey`, and its refinement network, `inspection`.
detector:
  veindeep: veindeep  # path of the VeinDeep dataset, with the subdirectories ir/ and depth/
  warm_start: true  # start from version 1, whose crops stored galleries have; if false, use 26000 and 45000 steps at lr 0.004
  asset_count: 2000  # number of synthetic hands, and of synthetic backgrounds
  step_counts: {survey: 2500, inspection: 5000}  # number of optimizer steps
  batch_size: 32  # batch size, in images
  lr: 0.0007  # peak learning rate of AdamW's one-cycle schedule
  weight_decay: 0.05  # decoupled weight decay coefficient
  warmup: 0.1  # length of the linear learning rate warm-up, as a fraction of the steps
  max_gradient_norm: 5.0  # L2 norm to which the gradient is clipped
  device: auto  # device: auto (a GPU if torch can use one) | cpu | cuda
  seed: 1  # random seed of the assets, the initialization and the examples
