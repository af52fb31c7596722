"""Networks as live spreadsheet formulas. Each formula is stored with the engine's own result for it.

`inference` and `training` make the two kinds of workbook. Both hold the sheets of `network_sheets`.
`training` adds the table of `updates`, with the values that `replay` recorded.
"""
