"""SIFT, RootSIFT, ASIFT and SURF keypoints, matched by Lowe's ratio test with a limit on their displacement."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from veinid.core.progress import iter_with_progress
from veinid.matching.params import AsiftParams, KeypointParams, SiftParams

SIMILARITY_CHUNK_SIZE = 2**19  # descriptor similarities per chunk, so that a chunk fits in the CPU cache
SIFT_DESCRIPTOR_LENGTH = 128


@dataclass(frozen=True)
class Keypoints:
    """A template of (n, 2) positions and (n, d) unit descriptors, float32, zero-padded to n = `params.keypoints`."""

    positions: np.ndarray
    descriptors: np.ndarray


def extract_sift(image: np.ndarray, mask: np.ndarray, params: SiftParams) -> Keypoints:
    positions, responses, descriptors = _detect_keypoints(_create_sift_detector(params), image, mask)
    return _select_strongest(positions, responses, descriptors, params)


def extract_rootsift(image: np.ndarray, mask: np.ndarray, params: SiftParams) -> Keypoints:
    """Return RootSIFT keypoints (Arandjelović and Zisserman, 2012), whose dot product is the Hellinger kernel."""
    positions, responses, descriptors = _detect_keypoints(_create_sift_detector(params), image, mask)
    return _select_strongest(positions, responses, np.sqrt(descriptors), params)


def extract_asift(image: np.ndarray, mask: np.ndarray, params: AsiftParams) -> Keypoints:
    """Return ASIFT keypoints (Morel and Yu, 2009), with `params.tilts` tilt levels."""
    detector = cv2.AffineFeature.create(_create_sift_detector(params), maxTilt=params.tilts)
    positions, responses, descriptors = _detect_keypoints(detector, image, mask)
    return _select_strongest(positions, responses, descriptors, params)


def extract_surf(image: np.ndarray, mask: np.ndarray, params: KeypointParams) -> Keypoints:
    from mahotas.features import surf as mahotas_surf

    # Upsample and pad: mahotas drops keypoints whose window leaves the image, and detects few in a small image.
    margin = len(image) // 2
    upsampled = np.pad(cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC), margin, mode="edge")
    # The columns are y, x, scale, response, Laplacian sign, angle, and then the descriptor.
    detections = mahotas_surf.surf(upsampled, threshold=params.threshold, max_points=2 * params.keypoints)
    positions = (detections[:, [1, 0]] - margin) / 2
    x, y = positions.astype(int).clip(0, len(image) - 1).T
    in_mask = mask[y, x]
    return _select_strongest(positions[in_mask], detections[in_mask, 3], detections[in_mask, 6:], params)


def _create_sift_detector(params: SiftParams) -> cv2.SIFT:
    return cv2.SIFT.create(contrastThreshold=params.threshold, edgeThreshold=params.edge_threshold)


def _detect_keypoints(detector: Any, image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the (n, 2) positions, (n,) responses and (n, 128) descriptors from an OpenCV detector."""
    keypoints, descriptors = detector.detectAndCompute(image, mask.astype(np.uint8) * 255)
    positions = np.array([keypoint.pt for keypoint in keypoints]).reshape(-1, 2)
    responses = np.array([keypoint.response for keypoint in keypoints])
    return positions, responses, descriptors if keypoints else np.zeros((0, SIFT_DESCRIPTOR_LENGTH))


def _select_strongest(
    positions: np.ndarray, responses: np.ndarray, descriptors: np.ndarray, params: KeypointParams
) -> Keypoints:
    """Return the `params.keypoints` keypoints of highest response, with L2-normalized descriptors."""
    indices = np.argsort(-responses, kind="stable")[: params.keypoints]
    selected_descriptors = descriptors[indices]
    norms = np.linalg.norm(selected_descriptors, axis=1, keepdims=True)
    unit_descriptors = selected_descriptors / norms.clip(1e-12)
    padding = (0, params.keypoints - len(indices)), (0, 0)
    return Keypoints(
        np.pad(positions[indices], padding).astype(np.float32), np.pad(unit_descriptors, padding).astype(np.float32)
    )


def compare_keypoints(probes: list[Keypoints], references: list[Keypoints], params: KeypointParams) -> np.ndarray:
    """Return (probes, references) float32 scores: the weighted count of the matches within `params.radius` pixels.

    A match is weighted by the margin by which it passes the ratio test, so that scores seldom tie.
    """
    import torch

    reference_positions = torch.from_numpy(np.stack([reference.positions for reference in references]))
    reference_descriptors = torch.from_numpy(np.stack([reference.descriptors for reference in references]))
    references_per_chunk = max(1, SIMILARITY_CHUNK_SIZE // params.keypoints**2)
    scores = np.zeros((len(probes), len(references)), np.float32)
    for probe_scores, probe in zip(scores, iter_with_progress(probes, "compare"), strict=True):
        is_valid = probe.descriptors.any(1)  # false for the padding
        if not is_valid.any():
            continue
        probe_positions = torch.from_numpy(probe.positions[is_valid])
        probe_descriptors = torch.from_numpy(probe.descriptors[is_valid])

        # Find the two nearest neighbors of each probe keypoint in each reference.
        chunk_neighbors = []
        for chunk in reference_descriptors.split(references_per_chunk):
            cosines = chunk @ probe_descriptors.T  # (references, reference keypoints, probe keypoints)
            best_cosines, best_indices = torch.nn.functional.max_pool2d(
                cosines[:, None].permute(0, 3, 2, 1), (params.keypoints, 1), return_indices=True
            )
            best_indices = best_indices.flatten(1)
            second_cosines = cosines.scatter_(1, best_indices[:, None], -1).amax(1)
            chunk_neighbors.append((best_cosines.flatten(1), second_cosines, best_indices))
        best_cosines, second_cosines, best_indices = (torch.cat(parts) for parts in zip(*chunk_neighbors, strict=True))

        # The squared distance between unit vectors is 2 * (1 - cosine).
        distance_ratios = ((1 - best_cosines).clamp(min=0) / (1 - second_cosines).clamp(min=1e-6)).sqrt()
        displacements = reference_positions.gather(1, best_indices[..., None].expand(-1, -1, 2)) - probe_positions
        weights = (params.ratio - distance_ratios).clamp(min=0) * (displacements.norm(dim=2) <= params.radius)
        probe_scores[:] = weights.sum(1).numpy()
    return scores
