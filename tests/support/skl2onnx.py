"""skl2onnx 1.20 imports two classes that scikit-learn 1.10 has dropped, and needs nothing from them here."""

from sklearn import linear_model

for dropped in ("PassiveAggressiveClassifier", "PassiveAggressiveRegressor"):
    vars(linear_model).setdefault(dropped, type(dropped, (), {}))

from skl2onnx import to_onnx  # noqa: E402

__all__ = ["to_onnx"]
