"""The frames of a video file or a camera, through OpenCV."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from veinid.detection.hand import UnusableImage

VIDEO_SUFFIXES = {".avi", ".m4v", ".mjpeg", ".mjpg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}


@dataclass(frozen=True)
class VideoFrames:
    """The grayscale frames of a video file, or of the camera with an index. Each iteration opens it anew."""

    source: Path | int

    def __iter__(self) -> Iterator[np.ndarray]:
        """Yield the frames, or raise UnusableImage if there is none."""
        reader = self._open_reader()
        try:
            has_frame, frame = reader.read()
            if not has_frame and isinstance(self.source, Path):
                raise UnusableImage(f"{self.source} is not a readable video: OpenCV decodes no frame from it")
            if not has_frame:
                raise UnusableImage(
                    f"camera {self.source} delivers no frames: check that it is connected and not in use"
                )
            while has_frame:
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY) if frame.ndim == 3 else frame
                has_frame, frame = reader.read()
        finally:
            reader.release()

    def _open_reader(self) -> cv2.VideoCapture:
        if isinstance(self.source, Path):
            try:
                self.source.open("rb").close()  # OpenCV reports no cause, and would also open a numbered sequence
            except (OSError, ValueError) as error:
                cause = getattr(error, "strerror", error)
                raise UnusableImage(f"{self.source} is not a readable video: {cause}") from error
        # Both libraries would print their own diagnostics before the error message.
        os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
        log_level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        try:
            return cv2.VideoCapture(str(self.source.resolve()) if isinstance(self.source, Path) else self.source)
        finally:
            cv2.utils.logging.setLogLevel(log_level)
