"""A clip is one presentation of a hand, and gives one enrollment or one decision.

Frames are selected by quality, and never by their scores. So a long clip has no more chances of a false match than one
image has.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Self

import numpy as np

from veinid.core.errors import UserError
from veinid.detection.hand import UnusableImage
from veinid.gallery.capture import Capture
from veinid.gallery.frames import ImageInput, load_frame
from veinid.gallery.video import VideoFrames
from veinid.matching.ridge.calibration import DEFAULT_CALIBRATION
from veinid.matching.ridge.compare import Probe, ReferenceSet
from veinid.matching.ridge.params import RidgeParams

CAMERA_TIMEOUT_SECONDS = 15.0
GOOD_FRAME_COUNT = 10  # consecutive frames of good quality that end a live clip
MAX_SEGMENTS = 8  # parts of a clip, of which only the best frame is kept
SAME_HAND_THRESHOLD = DEFAULT_CALIBRATION.compute_threshold(1e-3)
HOLD_STILL_MESSAGE = "hold still"


@dataclass(frozen=True)
class Clip:
    """The frames of one presentation, as any iterable of images.

    Without a `timeout`, all frames are read. With one, in seconds, the clip is live: it ends after GOOD_FRAME_COUNT
    good frames in a row, or at the timeout. `on_feedback` is called with what the user should change, whenever that
    changes. `source` identifies the clip in error messages.
    """

    frames: Iterable[ImageInput]
    timeout: float | None = None
    on_feedback: Callable[[str], object] | None = None
    source: str = "the clip"

    def __post_init__(self) -> None:
        if not isinstance(self.frames, Iterable) or isinstance(self.frames, str | bytes):
            raise UserError(f"frames must be an iterable of images, not {type(self.frames).__name__}")
        if self.timeout is not None and not (isinstance(self.timeout, Real) and 0 < self.timeout < math.inf):
            raise UserError(f"timeout must be a positive number of seconds, not {self.timeout!r:.40}")

    @classmethod
    def from_file(cls, path: Path) -> Self:
        return cls(VideoFrames(path), source=str(path))

    @classmethod
    def from_camera(
        cls, index: int, timeout: float = CAMERA_TIMEOUT_SECONDS, on_feedback: Callable[[str], object] | None = None
    ) -> Self:
        """Return a live clip. The camera is opened each time that the clip is read, and released when it ends."""
        if not isinstance(index, int) or not 0 <= index < 100:  # OpenCV takes the hundreds as the number of a backend
            raise UserError(f"the camera index must be an integer from 0 to 99, not {index!r:.40}")
        return cls(VideoFrames(index), timeout, on_feedback, f"camera {index}")


def select_captures(clip: Clip, params: RidgeParams) -> list[Capture]:
    """Return the best frame of each part of `clip`, by descending quality.

    Raise UnusableImage if it has no usable frame, or if its parts show different hands.
    """
    segments: list[Capture] = []
    segment_length = 1  # in usable frames; it doubles as the clip grows, so memory is constant
    for index, capture in enumerate(_iter_captures(clip, params)):
        if index == MAX_SEGMENTS * segment_length:
            segments = [max(pair, key=_get_quality) for pair in zip(segments[::2], segments[1::2], strict=True)]
            segment_length *= 2
        if index % segment_length:
            segments[-1] = max(segments[-1], capture, key=_get_quality)
        else:
            segments.append(capture)
    segments.sort(key=_get_quality, reverse=True)
    if clip.timeout and not segments[0].is_enrollable:
        raise UnusableImage(
            f"{clip.source} gave no good frame in {clip.timeout:g} s: it is {segments[0].quality.reason}"
        )
    if not _shows_one_hand([capture.template for capture in segments if capture.is_enrollable], params):
        raise UnusableImage(f"{clip.source} is refused: its frames do not all show the same hand")
    return segments


def _iter_captures(clip: Clip, params: RidgeParams) -> Iterator[Capture]:
    """Yield the capture of each usable frame until the clip ends. Raise UnusableImage if there is none."""
    deadline = time.monotonic() + (clip.timeout or math.inf)
    feedback, has_capture, good_frame_count = "it has no frames", False, 0
    for number, image in enumerate(clip.frames, 1):
        source, previous_feedback = f"frame {number} of {clip.source}", feedback
        frame = load_frame(image, source)
        try:
            capture = Capture.from_frame(frame, source, params)
        except UnusableImage as error:
            feedback = str(error)
        else:
            feedback, has_capture = capture.quality.reason or HOLD_STILL_MESSAGE, True
            yield capture
        if clip.on_feedback and feedback != previous_feedback:
            clip.on_feedback(feedback)
        good_frame_count = good_frame_count + 1 if feedback == HOLD_STILL_MESSAGE else 0
        if clip.timeout and (good_frame_count == GOOD_FRAME_COUNT or time.monotonic() >= deadline):
            break
    if not has_capture:
        time_limit = f" in {clip.timeout:g} s" if clip.timeout else ""
        raise UnusableImage(f"{clip.source} gave no usable frame{time_limit}: {feedback}")


def _shows_one_hand(templates: list[np.ndarray], params: RidgeParams) -> bool:
    """Return whether a chain of similar pairs connects all `templates`."""
    references, unlinked_rows = ReferenceSet(templates), np.arange(1, len(templates))
    pending_rows = [0]
    while pending_rows and len(unlinked_rows):
        probe = Probe(templates[pending_rows.pop()], params.with_wide_refinement())
        # An undecided pair links too. A decision uses one frame, and enrollment checks its own frames strictly.
        is_linked = probe.compare(references, unlinked_rows, threshold=math.inf).scores >= SAME_HAND_THRESHOLD
        pending_rows += unlinked_rows[is_linked].tolist()
        unlinked_rows = unlinked_rows[~is_linked]
    return not len(unlinked_rows)


def _get_quality(capture: Capture) -> float:
    return capture.quality.score
