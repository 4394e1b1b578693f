import cv2
import numpy as np
import pytest
from helpers import detect_and_crop, generate_hand_frames
from scipy import ndimage

from veinid.detection.mask_ops import compute_distance_transform


@pytest.mark.parametrize("thread_count", [1, 2])
def test_compute_distance_transform_equals_scipy_for_any_thread_count(thread_count, request):
    original_thread_count = cv2.getNumThreads()
    request.addfinalizer(lambda: cv2.setNumThreads(original_thread_count))
    cv2.setNumThreads(thread_count)
    mask = detect_and_crop(generate_hand_frames(1)[0]).mask
    assert np.array_equal(compute_distance_transform(mask), ndimage.distance_transform_edt(mask).astype(np.float32))
