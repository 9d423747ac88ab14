"""The classes that ONNX Runtime defines in Python."""

from kiln.onnxruntime import InferenceSession, IOBinding, OrtDevice, OrtValue, SparseTensor

__all__ = ["IOBinding", "InferenceSession", "OrtDevice", "OrtValue", "Session", "SparseTensor"]

Session = InferenceSession
