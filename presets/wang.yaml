# A literal implementation of Wang et al., across sessions. docs/methods.md lists what their paper leaves unspecified.
extends: wilches-sessions
grid:
  networks: []
  variants: []
  pooling_inputs: [roi]
  matchers: [rootsift, ldp]  # their best keypoint matcher and their best local pattern
pooling: {positive_peaks: false, descriptor: paired, power: 1.0, unit_length: false}
svm:
  candidates: [25, 50, 100, 150, 200, 300, 400, 500]  # the paper gives no number of principal components
  whiten: 0.0
  scaling: range  # whitens the components, so their number matters
  machines: pairs
matchers:
  rootsift: {input: roi}
  ldp: {input: roi}
fusions: null
