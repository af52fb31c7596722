"""Reading workbooks, changing their inputs, and having LibreOffice work out every formula afresh."""

import io
import subprocess
from pathlib import Path

import numpy as np
import openpyxl

# By default LibreOffice trusts the stored results, which would prove nothing about the formulas.
ALWAYS_RECALCULATE = """<oor:items xmlns:oor="http://openoffice.org/2001/registry">
<item oor:path="/org.openoffice.Office.Calc/Formula/Load">
<prop oor:name="OOXMLRecalcMode" oor:op="fuse"><value>0</value></prop></item></oor:items>"""


def stored(content):
    """The workbook's results, as a preview shows them."""
    return openpyxl.load_workbook(io.BytesIO(content), data_only=True)


def cells(book, name):
    ((sheet, address),) = book.defined_names[name].destinations
    found = book[sheet][address]
    return np.array(found if isinstance(found, tuple) else [[found]], object)


def values(book, name):
    return np.array([[cell.value for cell in row] for row in cells(book, name)]).squeeze()


def changed(content, **inputs):
    """Types over named cells, except where the new value is None. Saving drops every stored result."""
    book, file = openpyxl.load_workbook(io.BytesIO(content)), io.BytesIO()
    for name, new in inputs.items():
        for cell, value in zip(cells(book, name).flat, np.ravel(new).tolist(), strict=True):
            if value is not None:
                cell.value = value
    book.save(file)
    return file.getvalue()


def recalculated(soffice, folder, contents):
    """For a dictionary of workbooks, one of their fresh results. LibreOffice starts only once."""
    (folder / "profile/user").mkdir(parents=True)
    (folder / "profile/user/registrymodifications.xcu").write_text(ALWAYS_RECALCULATE)
    paths = {key: Path(folder, f"{number}.xlsx") for number, key in enumerate(contents)}
    for key, path in paths.items():
        path.write_bytes(contents[key])
    options = [f"-env:UserInstallation={(folder / 'profile').as_uri()}", "--headless", "--convert-to", "xlsx"]
    command = [soffice, *options, "--outdir", folder / "out", *paths.values()]
    subprocess.run(command, check=True, capture_output=True, timeout=600)
    return {key: stored((folder / "out" / path.name).read_bytes()) for key, path in paths.items()}


def assert_same_results(ours, theirs):
    """Every cell of every sheet, to 1e-9."""
    assert ours.sheetnames == theirs.sheetnames
    for sheet in ours:
        for cell in sheet._cells.values():  # iter_rows would make up every empty cell
            other = theirs[sheet.title].cell(cell.row, cell.column).value
            if isinstance(cell.value, int | float):
                assert abs(cell.value - other) <= 1e-9 * max(1, abs(other)), cell
            else:
                assert cell.value == other, cell
