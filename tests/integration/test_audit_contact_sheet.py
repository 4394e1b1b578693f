import re

import numpy as np
from helpers import generate_hand_frames, run_veinid, save_hands
from PIL import Image

from veinid.detection.detect import detect_hand
from veinid.detection.image_io import read_frame


def test_audit_sheet_lists_rejected_images_then_hands_by_ascending_confidence(tmp_path):
    image_directory = save_hands(tmp_path / "images", (1, 2), (0, 1))
    Image.fromarray(np.hstack(generate_hand_frames(1)[:2])).save(image_directory / "1/<b>both.png")
    run_veinid("audit", image_directory, "--sheet", tmp_path / "sheet.html", check=True)
    assert (tmp_path / "sheet.html").stat().st_mode & 0o777 == 0o600
    captions = re.findall("<figcaption>(.*?)<", (tmp_path / "sheet.html").read_text("utf-8"))
    assert captions[0].startswith("1/&lt;b&gt;both.png is refused: it shows two hands")
    names = [caption.partition(":")[0] for caption in captions[1:]]
    assert len(names) == 4
    assert names == sorted(names, key=lambda name: detect_hand(read_frame(image_directory / name)).certainty)

    process = run_veinid("audit", image_directory, "--sheet", image_directory / "1/0.png")
    assert process.returncode == 2
    assert "must be a file named .html" in process.stderr
