"""Inference of the shipped ONNX models on OpenCV's DNN module, which needs no torch."""

import threading
from pathlib import Path

import cv2
import numpy as np

_thread_networks = threading.local()  # an OpenCV network is not thread-safe
_load_lock = threading.Lock()  # OpenCV can crash when two threads load a network concurrently


def run_onnx_model(path: Path, batch: np.ndarray) -> np.ndarray:
    """Return the output for a float32 `batch`. Each thread loads the model once."""
    networks, key = vars(_thread_networks), str(path)
    if key not in networks:
        with _load_lock:
            networks[key] = cv2.dnn.readNetFromONNX(np.fromfile(path, np.uint8))
    networks[key].setInput(batch)
    return networks[key].forward()
