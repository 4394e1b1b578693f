"""The subprocess of ridge_speed.py that times bob.bio.vein. It runs in bob's environment, and does not import veinid.

It reads (n, 2, 224, 224) uint8 images and masks from a .npy file, and prints the seconds per template and per
comparison as JSON.
"""

import json
import os
import sys
import time
from multiprocessing import Pool

import numpy as np
from bob.bio.vein.algorithm import MiuraMatch
from bob.bio.vein.extractor import MaximumCurvature


def extract_template(crop: np.ndarray) -> np.ndarray:
    image, mask = crop
    return MaximumCurvature(sigma=3)((image.astype(float), mask > 0))


def compare_templates(probe: np.ndarray, references: list[np.ndarray], max_shifts: tuple[int, ...]) -> list[float]:
    matcher = MiuraMatch(*max_shifts)
    return [matcher.score(reference, probe) for reference in references]


if __name__ == "__main__":
    crops, seconds = np.load(sys.argv[1]), {}
    with Pool(os.cpu_count()) as pool:
        start = time.perf_counter()
        templates = pool.map(extract_template, crops)
        seconds["template"] = (time.perf_counter() - start) / len(crops)
        for name, max_shifts in (("default", ()), ("same search range", (40, 40))):
            start = time.perf_counter()
            pool.starmap(compare_templates, [(probe, templates, max_shifts) for probe in templates])
            seconds[name] = (time.perf_counter() - start) / len(crops) ** 2
    print(json.dumps(seconds))
