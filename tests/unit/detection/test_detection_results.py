import numpy as np
from helpers import generate_hand_frames, make_settings

from veinid.detection.detect import detect_hand
from veinid.detection.results import read_detections, try_detect_hand, write_detections


def test_write_detections_round_trips_exactly(tmp_path):
    frame = generate_hand_frames()[0]
    close_up, blank = frame[150:400, 250:500], np.zeros_like(frame)
    detections = [try_detect_hand(image) for image in (frame, close_up, blank)]
    detections.append(detect_hand(frame, make_settings(hand={"finder": "threshold"}).hand))
    write_detections(tmp_path, detections)
    for stored, original in zip(read_detections(tmp_path), detections, strict=True):
        assert type(stored) is type(original)
        np.testing.assert_equal(getattr(stored, "__dict__", stored), getattr(original, "__dict__", original))
