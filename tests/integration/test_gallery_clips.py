import json
from itertools import cycle

import cv2
import numpy as np
import pytest
from helpers import generate_hand_frames, run_veinid
from typer.testing import CliRunner

from veinid.cli.app import app
from veinid.gallery import Clip, Gallery, UnusableImage, UserError, clips
from veinid.gallery.inputs import acquire_probe
from veinid.matching.ridge.params import DEFAULT_RIDGE_PARAMS

BLANK_FRAME = np.zeros_like(generate_hand_frames(1)[0])


def defocus(frame):
    return cv2.GaussianBlur(frame, (0, 0), 17)


def write_video(path, frames):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), 30, frames[0].shape[::-1], isColor=False)
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


@pytest.fixture
def gallery(tmp_path):
    gallery = Gallery(tmp_path / "gallery")
    gallery.enroll("ana", generate_hand_frames(1)[0])
    return gallery


@pytest.fixture
def mock_camera(monkeypatch):
    class MockCamera:
        frames, read_count, is_released = iter(()), 0, False

        def read(self):
            self.read_count += 1
            frame = next(self.frames, None)
            return frame is not None, frame

        def release(self):
            self.is_released = True

    camera = MockCamera()
    monkeypatch.setattr(cv2, "VideoCapture", lambda _: camera)
    return camera


def test_clip_gives_the_decision_of_its_best_frame_alone(gallery):
    for person in (1, 2):
        sharp = generate_hand_frames(person)[4]
        frames = [BLANK_FRAME, defocus(sharp), sharp, defocus(sharp)]
        assert gallery.identify(iter(frames)) == gallery.identify(np.array(frames)) == gallery.identify(sharp)
        assert gallery.verify("ana", frames).match == (person == 1)


@pytest.mark.parametrize("best_index", [0, 8, 18])
def test_select_captures_keeps_best_frame_of_long_clip(best_index):
    sharp = generate_hand_frames(1)[4]
    frames = [cv2.GaussianBlur(sharp, (0, 0), 9)] * 19
    frames[best_index] = sharp
    assert acquire_probe(frames, DEFAULT_RIDGE_PARAMS).source == f"frame {best_index + 1} of the clip"


def test_clip_of_two_hands_enrolls_and_matches_nothing(gallery):
    frames = [*generate_hand_frames(1)[3:], *generate_hand_frames(2)[:3]]
    for operation in (
        gallery.identify,
        lambda clip: gallery.verify("ana", clip),
        lambda clip: gallery.enroll("eva", clip),
    ):
        with pytest.raises(UnusableImage, match="do not all show the same hand"):
            operation(Clip(frames))
    assert gallery.hands() == {"ana": 1}


def test_gallery_commands_take_video_files(gallery, tmp_path):
    frames = generate_hand_frames(2)
    video = write_video(tmp_path / "eva.avi", [BLANK_FRAME, *frames[:4], defocus(frames[0])])
    enrollment = json.loads(run_veinid("enroll", gallery.path, "eva", video, "--json", check=True).stdout)
    assert enrollment["images"] == 3 and enrollment["quality"] > 80
    (tmp_path / "text.mp4").write_text("not a video")
    videos = write_video(tmp_path / "probe.avi", frames[4:]), tmp_path / "text.mp4", tmp_path / "missing.mp4"
    process = run_veinid("identify", gallery.path, *videos, "--json")
    match, unreadable, missing = map(json.loads, process.stdout.splitlines())
    assert match["match"] == "eva" and match["quality"] > 80 and (process.returncode, process.stderr) == (2, "")
    assert "decodes no frame" in unreadable["error"] and "No such file" in missing["error"]


def test_verify_command_with_camera_gives_feedback_and_stops_at_good_frames(gallery, mock_camera):
    sharp = generate_hand_frames(1)[4]
    mock_camera.frames = iter([BLANK_FRAME, defocus(sharp), defocus(sharp), *[sharp] * 100])
    result = CliRunner().invoke(app, ["verify", str(gallery.path), "ana", "--camera", "0"])
    assert result.exit_code == 0 and result.stdout.startswith("match")
    assert [line.split(":")[0] for line in result.stderr.splitlines()] == ["it is blank", "out of focus", "hold still"]
    assert mock_camera.read_count == 3 + clips.GOOD_FRAME_COUNT and mock_camera.is_released


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "camera 0 delivers no frames"),
        ([BLANK_FRAME], "no usable frame in 0.1 s: it is blank"),
        ([defocus(generate_hand_frames(1)[4])], "no good frame in 0.1 s: it is out of focus"),
    ],
)
def test_camera_clip_raises_without_good_frame(gallery, mock_camera, frames, message):
    mock_camera.frames = cycle(frames)
    with pytest.raises(UnusableImage, match=message):
        gallery.identify(Clip.from_camera(0, timeout=0.1))
    assert mock_camera.is_released


@pytest.mark.parametrize(
    "arguments", [[], ["a.png", "--camera", "0"], ["a.png", "--timeout", "1"], ["--camera", "0", "--timeout", "0"]]
)
def test_identify_command_rejects_invalid_combination_of_inputs(gallery, mock_camera, arguments):
    assert isinstance(CliRunner().invoke(app, ["identify", str(gallery.path), *arguments]).exception, UserError)
    assert not mock_camera.read_count
