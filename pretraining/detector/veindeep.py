"""Frames of the VeinDeep dataset, with pose and mask labels.

H. Zhong, S. S. Kanhere and C. T. Chou, "VeinDeep: Smartphone unlock using vein patterns", PerCom 2017. CC BY 4.0.

The frames are model-labelled: the labels are computed from the Kinect's depth, which is not an input of the detector.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import cv2
import numpy as np

from veinid.detection.hand import Pose
from veinid.detection.image_io import read_frame
from veinid.detection.mask_ops import compute_edge_distance

TRAINING_PEOPLE = range(1, 8)  # 8 to 10 are held out to evaluate the detector
FIST_DEPTH_RANGE, ARM_DEPTH_RANGE = (480, 640), (400, 800)  # millimeters
FIST_REGION = np.s_[:300, 150:400]  # excludes the desk, the tripod and bystanders
# Distances from the tip of the fist, in radii.
TIP_TO_KNUCKLES, TIP_TO_CENTER, TIP_TO_WRIST = 0.9, 1.9, 2.6
TIP_TO_CENTER_OVERRIDES = {"p06_l": 2.5}  # this hand's fingers are half extended
MISLABELED_FRAMES = {"p06_l_1474959559488_ir_raw.png"}  # here its fingers are flexed, so the center falls on the sleeve
# Depth does not separate clothes from the arm. These distances from the hand's center to the nearest edge of a sleeve
# or a watch, in radii, were estimated from the infrared frames by a model. The other arms are bare up to BARE_LENGTH.
SLEEVE_DISTANCES = {"p03_l": 2.45, "p03_r": 2.4, "p04_l": 2.1, "p04_r": 1.45, "p06_l": 1.7, "p06_r": 1.6}
SLEEVE_DISTANCES |= {"p07_l": 1.25, "p07_r": 1.3, "p08_l": 1.75, "p08_r": 0.9}
WATCH_DISTANCES = {"p01_r": 2.0, "p02_r": 1.55, "p09_r": 1.15, "p10_r": 1.8}
BARE_LENGTH = 3.2
# A cuff is slanted and moves between frames, so the label is unknown from before its nearest edge until after it.
CUFF_MARGINS = (0.2, 0.7)


@dataclass(frozen=True)
class LabeledFrame:
    """A frame and its labels.

    `intensity` is float32, and 1 on the back of the hand. `arm_mask` covers the fist, the arm and the sleeve. `hand` is
    the subject and the side, as in "p01_l".
    """

    intensity: np.ndarray
    arm_mask: np.ndarray
    pose: Pose
    hand: str

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a frame in ir/, and label it from the corresponding file in depth/."""
        frame = read_frame(path).astype(np.float32)
        depth = cv2.medianBlur(read_frame(path.parents[1] / "depth" / path.name.replace("_ir_", "_depth_")), 3)
        fist_candidates = np.zeros(depth.shape, np.uint8)
        fist_candidates[FIST_REGION] = cv2.inRange(depth[FIST_REGION], *np.array(FIST_DEPTH_RANGE)[:, None])
        fist_mask = _select_largest_component(fist_candidates)
        is_near_tip = _make_pixel_grid(fist_mask.shape).imag > _find_last_row(fist_mask) - 70
        intensity = frame / np.median(frame[fist_mask & is_near_tip])
        hand = path.name[:5]
        tip_to_center = TIP_TO_CENTER_OVERRIDES.get(hand, TIP_TO_CENTER)
        pose = _estimate_pose(fist_mask & (intensity > 0.3), tip_to_center)

        # Depth bleeds past an edge, where the infrared image is dark. A sleeve can be too bright to have a depth.
        is_in_arm_range = (ARM_DEPTH_RANGE[0] < depth) & (depth < ARM_DEPTH_RANGE[1])
        arm_candidates = ((is_in_arm_range & (intensity > 0.38)) | (intensity > 1.2)).astype(np.uint8)
        _, labels = cv2.connectedComponents(cv2.morphologyEx(arm_candidates, cv2.MORPH_CLOSE, np.ones((2, 2))))
        return cls(intensity, labels == labels[int(pose.centre.imag), int(pose.centre.real)], pose, hand)

    def compute_skin_labels(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the boolean masks of the bare skin, and of the part of the arm that may or may not be bare."""
        distances = -self.compute_axial_offsets()
        bare_length = (SLEEVE_DISTANCES | WATCH_DISTANCES).get(self.hand, BARE_LENGTH)
        skin_mask = self.arm_mask & (distances < bare_length - CUFF_MARGINS[0])
        is_sleeve = distances > SLEEVE_DISTANCES.get(self.hand, np.inf) + CUFF_MARGINS[1]
        return skin_mask, self.arm_mask & ~skin_mask & ~is_sleeve

    def compute_axial_offsets(self) -> np.ndarray:
        """Return each pixel's offset from the hand's center toward the knuckles in radii, (height, width) float64."""
        return ((_make_pixel_grid(self.arm_mask.shape) - self.pose.centre) / self.pose.x_axis).imag


def list_frames(directory: Path, people: range) -> list[Path]:
    """Return the infrared frames of `people`, from the subdirectory ir/ of `directory`."""
    return [path for person in people for path in sorted(directory.glob(f"ir/p{person:02d}_*.png"))]


def _estimate_pose(fist_mask: np.ndarray, tip_to_center: float) -> Pose:
    """Fit the axis from wrist to knuckles iteratively. Every fist in this dataset points approximately down."""
    points, direction = _make_pixel_grid(fist_mask.shape)[fist_mask], 1j
    radius = float(compute_edge_distance(fist_mask)[_find_last_row(fist_mask) - 60 :].max())
    for _ in range(4):
        axial_positions = (points / direction).real
        tip_distances = (axial_positions.max() - axial_positions) / radius
        knuckles = points[np.abs(tip_distances - TIP_TO_KNUCKLES) < 0.3].mean()
        wrist = points[np.abs(tip_distances - TIP_TO_WRIST) < 0.3].mean()
        direction = (knuckles - wrist) / abs(knuckles - wrist)
    fraction = (tip_to_center - TIP_TO_KNUCKLES) / (TIP_TO_WRIST - TIP_TO_KNUCKLES)
    return Pose(complex(knuckles + fraction * (wrist - knuckles)), radius, complex(direction))


def _select_largest_component(mask: np.ndarray) -> np.ndarray:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
    return labels == 1 + stats[1:, cv2.CC_STAT_AREA].argmax()


def _make_pixel_grid(shape: tuple[int, ...]) -> np.ndarray:
    """Return the center of each pixel as x + iy."""
    y, x = np.indices(shape) + 0.5
    return x + 1j * y


def _find_last_row(mask: np.ndarray) -> int:
    return int(np.flatnonzero(mask.any(1)).max())
