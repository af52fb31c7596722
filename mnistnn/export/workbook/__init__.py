"""Networks as live spreadsheet formulas. Each formula is stored with the engine's own result for it.

`inference` and `training` make the two kinds of workbook. Both hold the sheets of `network_sheets`.
`training` adds the table of `updates`, with the values that `replay` recorded, and the page of `step_sheet`.
That page gets its numbers from the table through `table_step`, or for the book's rule through `book_step`.
"""
