import numpy as np
from helpers import compute_correlation, generate_hand_frames


def test_generate_frames_is_determined_by_seed():
    assert np.array_equal(generate_hand_frames()[0], generate_hand_frames.__wrapped__()[0])
    assert not np.array_equal(generate_hand_frames()[0], generate_hand_frames(seed=1)[0])


def test_generate_frames_varies_more_between_sessions_than_within():
    frames_by_hand = [generate_hand_frames(person) for person in range(1, 5)]
    within_session, between_sessions = (
        np.mean([compute_correlation(frames[0], frames[index]) for frames in frames_by_hand]) for index in (1, 3)
    )
    assert 1 - between_sessions > 1.5 * (1 - within_session)


def test_generate_frames_has_ncut_size_and_gray_range():
    frame = generate_hand_frames(sensor="ncut")[0]
    assert frame.shape == (480, 640)
    assert frame.min() == 101 and 150 < frame.max() <= 180
