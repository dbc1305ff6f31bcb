"""Running a model without PyTorch: as ONNX, and on a web page."""
