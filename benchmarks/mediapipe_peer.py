"""The subprocess of finder_speed.py that times MediaPipe Hands. It runs in MediaPipe's environment, without veinid.

It reads (n, height, width) uint8 frames from a .npy file, and prints the median seconds per frame.
"""

import sys
import time
from statistics import median

import mediapipe
import numpy as np

if __name__ == "__main__":
    detector, durations = mediapipe.solutions.hands.Hands(static_image_mode=True), []
    for frame in np.load(sys.argv[1]):
        rgb_frame = np.dstack([frame] * 3)
        start = time.perf_counter()
        detector.process(rgb_frame)
        durations.append(time.perf_counter() - start)
    print(median(durations))
