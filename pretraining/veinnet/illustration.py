"""Write docs/veinnet.jpg, synthetic identities and their views: python -m pretraining.veinnet.illustration."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image

from pretraining.params import AssetParams, ViewParams
from pretraining.veinnet.assets import draw_bare_hand, draw_vein_pattern
from pretraining.veinnet.views import ViewGenerator
from veinid.core.params import read_yaml

GROUP_COUNT, GROUP_SIZE, ZOOM = 4, 4, 2


def main() -> None:
    values = read_yaml(Path("pretraining/params.yaml"))
    rng, anatomical_fraction = np.random.default_rng(0), AssetParams(**values["assets"]).anatomical_fraction
    vein_patterns = torch.tensor(np.stack([draw_vein_pattern(rng, anatomical_fraction) for _ in range(200)]))
    hands = torch.tensor(np.stack([draw_bare_hand(rng) for _ in range(20)]))
    torch.manual_seed(0)
    groups = []
    for noise in np.geomspace(values["views"]["min_noise"], values["views"]["max_noise"], GROUP_COUNT).tolist():
        changes = {"groups": 1, "group_size": GROUP_SIZE, "min_noise": noise, "max_noise": noise}
        groups.append(ViewGenerator(vein_patterns, hands, ViewParams(**values["views"] | changes)).generate_batch())
    views = torch.cat(groups, 1).byte().numpy()
    pairs = np.pad(np.concatenate(views, -1), [(0, 0), (0, 0), (1, 1), (2, 2)], constant_values=255)
    image = Image.fromarray(np.block([list(group) for group in pairs]))
    image.resize((ZOOM * image.width, ZOOM * image.height)).save("docs/veinnet.jpg", quality=80)


if __name__ == "__main__":
    main()
