"""The results that the two papers publish, in percent. Neither was measured on the data used here."""

# Lefkovits, Lefkovits and Szilágyi (2019), table 3: rank-1 on NCUT Part A.
LEFKOVITS_RANK1 = {
    network: dict(zip(("orig", "inhclahe", "coded", "segment"), rank1_values, strict=True))
    for network, rank1_values in {
        "4conv2fc": (91.95, 92.65, 91.42, 84.56),
        "6conv2fc": (94.85, 95.83, 94.12, 87.75),
        "alexnet": (96.50, 96.08, 95.10, 91.67),
        "vgg16": (97.22, 98.04, 97.06, 89.46),
        "resnet50": (99.51, 99.51, 99.51, 98.04),
        "squeezenet": (90.69, 91.18, 88.24, 75.98),
    }.items()
}

# Wang, Li and Pan (2019), on their dataset. Table 1: rank-1 without and with the mask.
WANG_LAYER_RANK1 = {"conv5_1": (91.97, 97.21), "conv5_2": (92.35, 97.36), "conv5_3": (91.67, 96.94)}
# Table 2: rank-1.
WANG_POOLING_RANK1 = {"max": 88.46, "average": 91.52, "fisher": 81.08, "vlad": 87.27, "scda": 93.19, "psp_lmp": 97.36}
# Figure 6: the equal error rates that the text states.
WANG_EER = {"psp_lmp": 0.042, "rootsift": 0.105, "ldp": 0.113}
