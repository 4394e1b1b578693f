"""The near-infrared appearance of a synthetic hand: shading, skin texture, veins, and an optional sleeve or watch."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import cv2
import numpy as np

from veinid.datasets.synthetic import anatomy, textures
from veinid.datasets.synthetic.anatomy import Skeleton
from veinid.datasets.synthetic.drawing import Canvas, sample_direction, sample_log_uniform, sample_offset
from veinid.datasets.synthetic.veins import draw_veins

# In a `fist`, little is visible beyond the knuckles. In a `loose fist`, the fingers are visible to their first joints.
Posture = Literal["fist", "loose fist", "open", "forearm"]
Garment = Literal["sleeve", "watch"]
MIN_SKIN_INTENSITY = 0.2  # no veins are visible in darker skin regions


@dataclass(frozen=True)
class HandLayers:
    """The float32 maps of a hand on `canvas`.

    `intensity` is about 1 on the dorsum, `veins` is the absorbance of the veins, `alpha` is 1 where the hand occludes
    the background, and `skin` is 1 on bare, illuminated skin.
    """

    canvas: Canvas
    intensity: np.ndarray
    veins: np.ndarray
    alpha: np.ndarray
    skin: np.ndarray

    def mirror(self) -> Self:
        """Return a copy that is reflected about x = 0."""
        corner = complex(-(self.canvas.corner + self.canvas.extent).real, self.canvas.corner.imag)
        layers = (np.fliplr(layer).copy() for layer in (self.intensity, self.veins, self.alpha, self.skin))
        return type(self)(replace(self.canvas, corner=corner), *layers)

    def add_garment(self, mask: np.ndarray, garment_intensity: np.ndarray) -> Self:
        """Return a copy with `garment_intensity` composited over the hand where `mask` is 1."""
        uncovered = np.float32(1) - mask
        intensity = self.intensity * uncovered + garment_intensity * mask
        layers = intensity, self.veins * uncovered, np.maximum(self.alpha, mask), self.skin * uncovered
        return type(self)(self.canvas, *(layer.astype(np.float32) for layer in layers))


def draw_hand(
    rng: np.random.Generator, posture: Posture = "fist", garments: tuple[Garment, ...] = (), scale: float = 80
) -> HandLayers:
    """Return a random hand with its thumb on the left, at `scale` pixels per hand radius."""
    canvas, skeleton = anatomy.create_hand_canvas(scale), Skeleton.sample(rng)
    if posture == "forearm":
        alpha, shading = _draw_limb_silhouette(rng, canvas, skeleton)
    else:
        alpha, shading = _draw_hand_silhouette(rng, canvas, skeleton, posture)
    veins = draw_veins(rng, canvas, skeleton)
    arm_falloff = np.exp(sample_log_uniform(rng, 0.02, 0.5) * np.minimum(canvas.y - skeleton.wrist.imag / 2, 0))
    intensity = shading * arm_falloff * _draw_skin_texture(rng, canvas, skeleton, posture)
    skin = alpha * (intensity > MIN_SKIN_INTENSITY)
    layers = intensity, veins * rng.uniform(0.3, 0.5), alpha, skin
    hand = HandLayers(canvas, *(layer.astype(np.float32) for layer in layers))
    for garment in garments:
        draw_garment = _draw_sleeve if garment == "sleeve" else _draw_watch
        hand = hand.add_garment(*draw_garment(rng, canvas, skeleton))
    return hand


def draw_distractor(rng: np.random.Generator, scale: float = 80) -> HandLayers:
    """Return a negative example with a hand's size and roundness, such as a blob, a shoe, a knee or a sleeve."""
    canvas, circle = anatomy.create_hand_canvas(scale), np.exp(2j * np.pi * np.arange(48) / 48)
    harmonics = sum(
        (sample_offset(rng, sample_log_uniform(rng, 0.03, 0.3) / order) * circle**order).real for order in range(2, 10)
    )
    mask = canvas.draw_polygon((circle.real + 1j * rng.uniform(0.8, 1.8) * circle.imag) * np.exp(harmonics))
    if rng.random() < 0.5:
        canvas.draw_limb([0, complex(rng.normal(0, 1.2), anatomy.ELBOW_Y)], rng.uniform(0.4, 1.2, 2), mask)
    texture = textures.draw_random_texture(rng, canvas) ** rng.uniform(0.3, 1.1)
    intensity = texture * canvas.compute_shading(mask, rng.uniform(0.1, 0.9)) ** sample_log_uniform(rng, 0.2, 1.5)
    for _ in range(rng.poisson(1.5)):  # facial features, buttons or holes
        spot = canvas.draw_line([sample_offset(rng, 0.6), sample_offset(rng, 0.6)], sample_log_uniform(rng, 0.03, 0.4))
        gain = 1 + canvas.blur(spot, sample_log_uniform(rng, 0.02, 0.12)) * rng.uniform(-0.9, 0.4)
        intensity = intensity * gain
    zeros = np.zeros(mask.shape, np.float32)
    return HandLayers(canvas, intensity.astype(np.float32), veins=zeros, alpha=mask.astype(np.float32), skin=zeros)


def _draw_hand_silhouette(
    rng: np.random.Generator, canvas: Canvas, skeleton: Skeleton, posture: Posture
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of a hand with its forearm, and the shading that results from its curvature."""
    if posture == "open":
        finger_length = rng.uniform(1.35, 2.4)
        finger_spread, thumb_spread = max(rng.uniform(-0.1, 0.36), 0), rng.uniform(0, 1)
        finger_intensity = thumb_intensity = rng.uniform(0.75, 1)
        edge_falloff = sample_log_uniform(rng, 0.15, 0.9)
    elif posture == "loose fist":
        finger_length = sample_log_uniform(rng, 0.2, 1.2)
        finger_spread, thumb_spread = rng.uniform(-0.06, 0.04), rng.uniform(-0.3, 0.3)
        finger_intensity, thumb_intensity = rng.uniform(0.4, 0.95, 2)
        edge_falloff = sample_log_uniform(rng, 0.3, 1.4)
    else:
        finger_length = rng.uniform(0.1, 0.5)
        finger_spread, thumb_spread = 0, rng.uniform(-0.3, 0.2)
        finger_intensity, thumb_intensity = np.maximum(rng.uniform(-0.25, [0.25, 0.35]), 0)
        edge_falloff = sample_log_uniform(rng, 0.5, 2.2)
    body = anatomy.draw_forearm(rng, canvas, skeleton) | anatomy.draw_dorsum(rng, canvas, skeleton)
    fingers = anatomy.draw_fingers(rng, canvas, skeleton, finger_length, finger_spread) * (finger_intensity > 0)
    thumb = anatomy.draw_thumb(rng, canvas, skeleton, thumb_spread) * (thumb_intensity > 0)
    if posture == "open":
        body |= fingers | thumb
    body = (canvas.blur(body, rng.uniform(0.03, 0.08 if posture == "open" else 0.13)) > 0.5).astype(np.uint8)

    if posture == "fist":  # its edge fades to black, so dilate until the illuminated region has the hand's size
        body = cv2.dilate(body, np.ones((3, 3), np.uint8), iterations=round(0.03 * edge_falloff * canvas.scale))

    shading = canvas.compute_shading(body, rng.uniform(0.2, 0.75)) ** edge_falloff
    for mask, intensity in ((fingers, finger_intensity), (thumb, thumb_intensity)):
        gain = np.exp(0.35 * (1 - intensity) * canvas.generate_noise(rng, 0.4))
        shading = np.maximum(shading, intensity * gain * canvas.compute_shading(mask, 0.2) ** min(edge_falloff, 1))
    return body | fingers | thumb, shading


def _draw_limb_silhouette(
    rng: np.random.Generator, canvas: Canvas, skeleton: Skeleton
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask and shading of a limb without a hand, which leaves the canvas or ends like an elbow or a knee."""
    end = complex(rng.normal(0, 0.4), rng.uniform(-0.5, 1) if rng.random() < 0.5 else 5)
    mask = canvas.draw_limb([skeleton.wrist, end], [skeleton.wrist_radius, rng.uniform(0.55, 1.1)])
    mask |= anatomy.draw_forearm(rng, canvas, skeleton)
    return mask, canvas.compute_shading(mask, rng.uniform(0.3, 0.8)) ** sample_log_uniform(rng, 0.2, 1.6)


def _draw_skin_texture(rng: np.random.Generator, canvas: Canvas, skeleton: Skeleton, posture: Posture) -> np.ndarray:
    """Return a gain map of knuckles and tendons under directional light, with mottling, hair and moles."""
    bumps = canvas.create_mask()
    for knuckle in skeleton.knuckles if posture != "forearm" else ():
        tendon = [knuckle, skeleton.wrist * rng.uniform(0, 0.6) + 0.4 * knuckle.real]
        canvas.draw_line(tendon, rng.uniform(0.08, 0.2), bumps, gray_level=int(rng.integers(10, 130)))
        canvas.draw_disc(knuckle - 0.05j, rng.uniform(0.12, 0.2), bumps, gray_level=int(rng.integers(130, 256)))
    max_height = 1 if posture == "loose fist" else 0.55
    height_map = canvas.blur(bumps, rng.uniform(0.05, 0.1)) / 255 * rng.uniform(0, max_height)
    height_map += rng.uniform(0, 0.15) * canvas.generate_noise(rng, 0.35, stretch=rng.uniform(1, 3))
    light_vector = sample_direction(rng) * rng.uniform(0, 0.006) * canvas.scale
    gradient_x, gradient_y = cv2.Sobel(height_map, -1, 1, 0), cv2.Sobel(height_map, -1, 0, 1)
    shading = 0.35 * height_map + light_vector.real * gradient_x + light_vector.imag * gradient_y

    hair_contrast = sample_log_uniform(rng, 0.003, 0.05)
    hair = hair_contrast * canvas.generate_noise(rng, 0.025, stretch=sample_log_uniform(rng, 0.7, 3))
    moles = canvas.create_mask()
    for _ in range(rng.poisson(0.5)):
        canvas.draw_disc(sample_offset(rng, 0.7), rng.uniform(0.01, 0.04), moles)
    mottling = rng.uniform(0.01, 0.06) * canvas.generate_noise(rng, 0.9)
    return np.exp(shading + hair + mottling - np.float32(0.3) * moles)


def _locate_on_forearm(skeleton: Skeleton, distance: float) -> tuple[complex, complex]:
    """Return the point at `distance` from the wrist toward the elbow, and the unit normal of the forearm."""
    direction = (skeleton.elbow - skeleton.wrist) / abs(skeleton.elbow - skeleton.wrist)
    return skeleton.wrist + distance * direction, 1j * direction


def _draw_sleeve(rng: np.random.Generator, canvas: Canvas, skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask and the intensity of a sleeve."""
    cuff, normal = _locate_on_forearm(
        skeleton, rng.uniform(-0.25, 0.5) if rng.random() < 0.5 else rng.uniform(0.5, 2.5)
    )
    half_width = skeleton.wrist_radius * rng.uniform(1.15, 1.9)
    centerline = np.linspace(cuff, skeleton.elbow, 9)
    edge_offsets = normal * half_width * np.linspace(1, rng.uniform(1.2, 1.6), 9) * rng.uniform(0.93, 1.1, (2, 9))
    edge_offsets[:, 0] *= np.exp(1j * rng.normal(0, 0.15))
    hem = cuff + 1j * rng.normal(0, 0.1)
    mask = canvas.draw_polygon([hem, *(centerline + edge_offsets[0]), *(centerline - edge_offsets[1])[::-1]])
    intensity = textures.draw_fabric(rng, canvas) * canvas.compute_shading(mask, rng.uniform(0.05, 0.5)) ** 0.6
    gain = rng.uniform(0.02, 0.5) if rng.random() < 0.4 else rng.uniform(0.5, 1.6)
    return mask, intensity * gain


def _draw_watch(rng: np.random.Generator, canvas: Canvas, skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask and the intensity of a watch, or of a bracelet without a dial if the strap is narrow."""
    center, normal = _locate_on_forearm(skeleton, rng.uniform(-0.1, 0.9))
    half_span = normal * np.exp(1j * rng.normal(0, 0.15)) * skeleton.wrist_radius
    strap_width = sample_log_uniform(rng, 0.06, 0.55)
    mask = canvas.draw_line([center - half_span, center + 1j * rng.normal(0, 0.1), center + half_span], strap_width)
    intensity = textures.draw_mottled(rng, canvas) * sample_log_uniform(rng, 0.04, 1.5)
    if strap_width > 0.25:
        dial_center, case_radius = center + rng.normal(0, 0.3) * half_span, rng.uniform(0.35, 0.55)
        canvas.draw_disc(dial_center, case_radius, mask)
        dial = canvas.draw_disc(dial_center, 0.8 * case_radius)
        intensity = np.where(dial, sample_log_uniform(rng, 0.04, 1.5), intensity)
    return mask, intensity
