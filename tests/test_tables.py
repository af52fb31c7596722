"""A table gives the clean file's images and labels however it was saved, or an error that names the cause."""

import gzip
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from files_for_tests import as_text, table_rows
from hypothesis import given
from hypothesis import strategies as st

from mnistnn import MnistnnError, load_data
from mnistnn.core import limits
from mnistnn.core.errors import MnistnnWarning
from mnistnn.data.dataset import Split
from mnistnn.data.sources import read_unlabelled
from mnistnn.data.tables import TableFile
from mnistnn.images.stats import ImageStats


@pytest.fixture(scope="module")
def clean(mnist):
    return mnist.train.take(slice(20))


def read(content, name="table.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_data(name).train


def cells(rows, change):
    return [rows[0]] + [[row[0], *(change(int(cell)) for cell in row[1:])] for row in rows[1:]]


def label_last(rows):
    return [[*row[1:], row[0]] for row in rows]


def numbered(rows):
    return [[str(index - 1) if index else "", *row] for index, row in enumerate(rows)]


def summary(rows, name, function):
    return [name, *(f"{value:.0f}" for value in function(np.array(rows[1:], int)[:, 1:], axis=0))]


SAVINGS = {
    "clean": as_text,
    "no header": lambda rows: as_text(rows[1:]),
    "label last": lambda rows: as_text(label_last(rows)),
    "label last, no header": lambda rows: as_text(label_last(rows[1:])),
    "capitals and spaces": lambda rows: as_text(rows, " , ").upper(),
    "tabs": lambda rows: as_text(rows, "\t"),
    "semicolons, CRLF": lambda rows: as_text(rows, ";", "\r\n"),
    "CR": lambda rows: as_text(rows, ",", "\r"),
    "quoted": lambda rows: as_text([[f'"{cell}"' for cell in row] for row in rows]),
    "0 to 1": lambda rows: as_text(cells(rows, lambda value: str(value / 255))),
    "no leading zero": lambda rows: as_text(cells(rows, lambda value: f"{value / 255:.4f}".lstrip("0"))),
    "decimal commas": lambda rows: as_text(cells(rows, lambda value: f"{value / 255:.4f}".replace(".", ",")), ";"),
    "quoted decimal commas": lambda rows: as_text(cells(rows, lambda value: f'"{value},0"')),
    "numpy.savetxt": lambda rows: as_text([[f"{int(cell):.18e}" for cell in row] for row in rows[1:]], " "),
    "full-width labels": lambda rows: as_text([[chr(0xFF10 + int(row[0])), *row[1:]] for row in rows[1:]]),
    "pandas index": lambda rows: as_text(numbered(rows)),
    "pandas index, no names": lambda rows: as_text(numbered([list(map(str, range(785))), *rows[1:]])),
    "numbers as names": lambda rows: as_text([list(map(str, range(785))), *rows[1:]]),
    "columns sorted as text": lambda rows: as_text(zip(*sorted(zip(*rows, strict=True)), strict=True)),
    "title and empty rows": lambda rows: (
        "Digits, 2027" + "," * 783 + "\n\n" + as_text(rows, ",", "\n" + "," * 784 + "\n")
    ),
    "title, no header": lambda rows: "My digits\n" + as_text(rows[1:]),
    "empty columns around": lambda rows: as_text([["", *row, "", ""] for row in rows[1:]]),
    "two files joined": lambda rows: as_text([*rows[:9], rows[0], *rows[9:]]),
    "a row of units": lambda rows: as_text([rows[0], ["-"] + ["grey"] * 784, *rows[1:]]),
    "sep line": lambda rows: "sep=;\n" + as_text(rows, ";"),
    "BOM": lambda rows: as_text(rows[1:]).encode("utf-8-sig"),
    "UTF-16": lambda rows: as_text(rows, "\t", "\r\n").encode("utf-16"),
    "Shift-JIS": lambda rows: ("手書き数字\n" + as_text(rows).replace("label", "ラベル")).encode("cp932"),
    "dark on light": lambda rows: as_text(label_last(cells(rows, lambda value: str(255 - value))[1:])),
    "-1 to 1, aligned": lambda rows: as_text(cells(rows, lambda value: f"{value / 127.5 - 1:8.4f}")[1:], " ", " \n"),
    "one-hot last": lambda rows: as_text(
        [*row[1:], *(str(int(n == int(row[0]))) for n in range(10))] for row in rows[1:]
    ),
    "file names": lambda rows: as_text([[f"{index}.png" if index else "file", *row] for index, row in enumerate(rows)]),
    "ids under any name": lambda rows: as_text(numbered(rows)).replace(",label", "Nr,Ziffer"),
    "pixels in one cell": lambda rows: "label,pixels\n" + as_text((row[0], " ".join(row[1:])) for row in rows[1:]),
    "pixels as a list": lambda rows: as_text((f'"[{", ".join(row[1:])}]"', row[0]) for row in rows[1:]),
    "a totals row": lambda rows: as_text([*rows, summary(rows, "Total", np.sum)]),
    "totals and means": lambda rows: as_text([*rows, summary(rows, "", np.sum), summary(rows, "Mean", np.mean)]),
    "gzip": lambda rows: gzip.compress(as_text(rows).encode()),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_way_of_saving_gives_the_clean_result(clean, saving):
    found = read(SAVINGS[saving](table_rows(clean)))
    assert np.array_equal(found.images, clean.images)
    assert found.names.tolist() == clean.names.tolist()


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (("零", "あ"), "cp932"),
        (("あ", "い"), "cp932"),
        (("ん", "ア"), "cp932"),
        (("一", "二"), "cp932"),
        (("zéro", "un"), "cp1252"),
        (("fünf", "zéro"), "cp1252"),
        (("a, b", "=1+1"), "utf-8"),
        (("お", "é"), "utf-16"),
        (("Ruë Bôvô", "émeu"), "utf-8"),
    ],
)
@pytest.mark.parametrize("arrange", [list, label_last])
def test_text_labels_stay_text_even_if_they_first_come_late(mnist, names, encoding, arrange):
    labels = ["plain"] * 700 + list(names)  # past the first megabyte
    rows = table_rows(mnist.test.take(slice(702)), header=False)
    rows = [[f'"{label}"' if "," in label else label, *row[1:]] for label, row in zip(labels, rows, strict=True)]
    assert read(as_text(arrange(rows)).encode(encoding)).names.tolist() == labels


@pytest.mark.parametrize("arrange", [list, label_last])
def test_the_label_is_found_in_a_table_sorted_by_class(mnist, arrange):
    some = mnist.test.take(slice(1200))
    some = some.take(np.argsort(some.labels))
    assert read(as_text(arrange(table_rows(some, header=False)))).names.tolist() == some.names.tolist()


def test_emnist_as_a_table_comes_upright_with_its_letters(clean):
    rows = table_rows(Split(clean.images.swapaxes(1, 2), clean.labels, tuple(map(str, range(1, 11)))), header=False)
    found = read(as_text(rows), "emnist-letters-train.csv")
    assert np.array_equal(found.images, clean.images)
    assert "".join(found.names[:5]) == "FAEBJ"
    assert np.array_equal(read(as_text(table_rows(clean)), "emnist-upright.csv").images, clean.images)


@pytest.mark.parametrize("cell", ["x", "", "256", "-1", "1000", "1 2", "nan", "1e99", "true", "#N/A"])
@pytest.mark.parametrize("line", [2, 9])
def test_a_bad_cell_is_named_by_line_and_column(clean, cell, line):
    rows = table_rows(clean)
    rows[line - 1][40] = cell
    with pytest.raises(MnistnnError, match=f"table.csv, line {line + 1}, column 41: "):
        read("\n" + as_text(rows))


def test_other_faults_are_named(clean):
    rows = table_rows(clean)
    fractions = cells(rows, lambda value: str(value / 255))
    for faulty, message in (
        ([*rows[:5], rows[5][:-9], *rows[6:]], "line 6 has 776 columns"),
        ([rows[1][:300], *rows[2:]], "line 1 has 300 columns"),
        ([*rows[:5], [*rows[5], "7"]], "line 6 has 786 columns"),
        ([*rows[:5], ["", *rows[5][1:]]], "line 6, column 1: an empty cell is not a label"),
        ([*rows[:5], ["NA", *rows[5][1:]]], "line 6, column 1: `NA` is not a label"),
        ([*rows[:5], ['"5', *rows[5][1:]], *rows[6:]], "line 6 has a quote"),
        (numbered([row[1:] for row in rows])[1:], "no labels"),
        ([*fractions, rows[1]], "line 22, column 154: .* 0 to 1"),
        ([*rows, fractions[1]], "line 22, column 154: .* 0 to 255"),
        ([row[:500] for row in rows], "500 columns"),
        ([["writer", "take", "code", "value", "word"], *(row[:5] for row in rows[1:])], "5 columns.*pixel0"),
        ([row[:17] for row in rows[1:]], "17 columns"),
        (rows[:1], "no rows"),
        ([row[1:] for row in rows], "no labels.*mnistnn predict"),
    ):
        with pytest.raises(MnistnnError, match=message):
            read(as_text(faulty))


@pytest.mark.parametrize(("names", "encoding"), [(("猫", "狗"), "gbk"), (("ждёшь", "шлюз"), "cp1251")])
def test_labels_in_another_encoding_are_refused_rather_than_garbled(clean, names, encoding):
    rows = [[names[n % 2], *row[1:]] for n, row in enumerate(table_rows(clean, header=False))]
    with pytest.raises(MnistnnError, match="save it as UTF-8"):
        read(as_text(rows).encode(encoding))


def test_labels_that_differ_only_in_case_get_a_remark(clean):
    rows = table_rows(clean)
    for number, row in enumerate(rows[1:]):
        row[0] = ["zero", "ZERO", "a", "A"][number % 4]
    with pytest.warns(MnistnnWarning, match="table.csv: ZERO, zero are separate classes"):
        assert len(read(as_text(rows)).classes) == 4


def test_an_unlabelled_table_keeps_its_ids(clean):
    Path("test.csv").write_text(as_text(numbered([row[1:] for row in table_rows(clean)])))
    images, ids = read_unlabelled(Path("test.csv"), ImageStats())
    assert ids == [str(number) for number in range(20)]
    assert np.array_equal(images, clean.images)


def test_limits(clean, monkeypatch):
    with pytest.raises(MnistnnError, match="limit"):
        read("0," * 3_000_000)
    with pytest.raises(MnistnnError, match="limit"):
        read("\n" * 3_100_000 + as_text(table_rows(clean)))
    monkeypatch.setattr(limits, "UNZIPPED_BYTES", 10_000)
    with pytest.raises(MnistnnError, match="limit"):
        read(gzip.compress(as_text(table_rows(clean)).encode()))


@given(st.lists(st.lists(st.integers(0, 255), min_size=4, max_size=4), min_size=1, max_size=5), st.integers(1, 4))
def test_numbers_of_every_length_are_read_as_python_reads_them(rows, width):
    rows = [[0, 9, 99, 255]] * 6 + rows
    Path("numbers.csv").write_text("p0,p1,p2,p3\n" + as_text([[f"{value:0{width}}" for value in row] for row in rows]))
    assert TableFile(Path("numbers.csv")).read().values.tolist() == rows


pieces = st.sampled_from(
    ["0", "1", "9", "255", ".", ",", ",", ",", ";", "\t", " ", '"', "\n", "a", "\0", "é", "²", "-"]
)
near_tables = st.lists(
    st.lists(st.sampled_from(["0", "7", "0.5", "", "a", "300", "²"]), min_size=4, max_size=6), max_size=4
)


@given(st.binary() | st.lists(pieces, max_size=60).map("".join) | near_tables.map(as_text))
def test_any_file_gives_images_or_our_error(content):
    with suppress(MnistnnError), warnings.catch_warnings(action="ignore", category=MnistnnWarning):
        found = read(content)
        assert found.images.shape[0] == len(found.labels) > 0
