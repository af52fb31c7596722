"""A model in other programs' formats: `onnx` for runtimes, `workbook` for spreadsheets."""
