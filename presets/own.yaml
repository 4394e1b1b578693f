# Your own images, with the default grid: three networks, PSP-LMP and two matchers. `veinid init` starts from it.
data: {source: folder}
train: {batch_size: 16}
