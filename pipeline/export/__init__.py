"""A trained policy as one ONNX file, for use without this package."""

from pipeline.export.writing import export_policy

__all__ = ["export_policy"]
