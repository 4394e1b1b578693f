import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from veinid.detection.hand import make_box, make_frame_box, to_relative_box
from veinid.detection.resampling import Pyramid, crop_box, warp_box


@given(st.floats(0, 6.3), st.floats(20, 150))
def test_resampling_functions_sample_same_coordinates(angle, side):
    y, x = np.indices((400, 400), np.float32) + 0.5
    top_edge = side * np.exp(1j * angle)
    box = make_box(210 + 190j, top_edge, 1j * top_edge)
    half_size_box = to_relative_box(box, make_frame_box(x), (200, 200))
    offsets = (np.arange(16) + 0.5) / 16 - 0.5
    expected_points = 210 + 190j + top_edge * (offsets + 1j * offsets[:, None])
    for ramp, expected in ((x, expected_points.real), (y, expected_points.imag)):
        half_size_ramp = cv2.resize(ramp, (200, 200), interpolation=cv2.INTER_AREA)
        for sampled in (
            crop_box(ramp, box, 16),
            Pyramid(ramp).sample_box(box, (16, 16)),
            warp_box(half_size_ramp, half_size_box, (16, 16)),
        ):
            assert np.abs(sampled - expected).max() < 0.2
