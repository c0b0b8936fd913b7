"""Rewrites of an ONNX graph that leave its answers as they were. Each passes over what it does not recognise."""
