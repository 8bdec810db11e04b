"""Quantised ONNX models: computed from their dequantised weights, and judged as they are."""
