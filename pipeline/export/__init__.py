"""A trained policy as one ONNX file, for use without this package."""

from pipeline.export.writing import EXPORT_FORMAT, export_policy

__all__ = ["EXPORT_FORMAT", "export_policy"]
