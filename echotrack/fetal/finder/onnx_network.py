"""Runs a small ONNX network through OpenCV, which is already there on every platform that Slicer has."""

from pathlib import Path
from queue import Empty, SimpleQueue

import cv2
import numpy as np


class OnnxNetwork:
    """Safe to share between threads: OpenCV's networks are not, so each caller borrows a copy of its own."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: SimpleQueue[cv2.dnn.Net] = SimpleQueue()

    def run(self, pictures: np.ndarray) -> np.ndarray:
        """The output for each of (pictures, channels, rows, cols) float32, stacked along the first axis."""
        try:
            network = self._idle.get_nowait()
        except Empty:
            # From bytes, since OpenCV cannot open every path on Windows.
            network = cv2.dnn.readNetFromONNX(np.fromfile(self._path, np.uint8))
        outputs = []
        for picture in pictures:
            network.setInput(np.ascontiguousarray(picture[None], np.float32))
            outputs.append(network.forward()[0].copy())
        self._idle.put(network)
        return np.array(outputs)
