"""Calibration data for ONNX Runtime's static quantiser."""

from onnxruntime import quantization


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self._waiting = iter([feeds])

    def get_next(self):
        return next(self._waiting, None)
