# Real data, trained on the first capture session and tested on the second, so that no session is on both sides.
# It includes all of Wang et al.'s comparisons.
data: {source: wilches}
split: {protocol: sessions, captures: labelled}
grid:
  networks: [4conv2fc, 6conv2fc, alexnet, vgg16, resnet50, squeezenet, veinnet]
  poolings: [psp_lmp, masked_conv5_1, masked_conv5_3, unmasked_conv5_1, unmasked_conv5_2, unmasked_conv5_3,
             max, average, fisher, vlad, scda]
  matchers: [ridge, veinnet, sift, rootsift, asift, surf, lbp, ldp, ltp, llbp, miura]
fusions:
  ridge_6conv2fc: [ridge, 6conv2fc-bandpass]
