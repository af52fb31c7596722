import io
import re
from pathlib import Path

import numpy as np
import openpyxl
import pytest
import xlsxwriter
from export_models import ODD_RECIPES, random_model
from spreadsheets import assert_same_results, cells, changed, recalculated, stored, values

from mnistnn import MnistnnError, load_model, train
from mnistnn.core.errors import MnistnnWarning
from mnistnn.data.dataset import Dataset, Split
from mnistnn.export.workbook.inference import inference_workbook
from mnistnn.export.workbook.network_sheets import check_size
from mnistnn.nn.layers import Layer

pytestmark = pytest.mark.filterwarnings("ignore:.*extension is not supported")  # openpyxl and data bars

RECIPES = ["book", "dense", "fast", "lines", "learned-filters"]
NAMES = ["=1+1", "{=A1}", "#N/A", "<r>&</r>", "http://localhost", "007", "*", "お\x07"]
SHARED_FUNCTIONS = {"AVERAGE", "EXACT", "EXP", "IF", "INDEX", "MATCH", "MAX", "SQRT", "SUMPRODUCT", "TANH"}


def noise(model):
    return np.random.default_rng(2).integers(0, 256, model.metadata.image_stats.shape)


def noise_data(model, count=2):
    images = np.random.default_rng(3).integers(0, 256, (count * len(model.classes), *model.metadata.image_stats.shape))
    split = Split(images.astype(np.uint8), np.tile(np.arange(len(model.classes)), count), model.classes)
    return Dataset("(arrays)", lambda: split)


@pytest.fixture(scope="module")
def exports(weights, mnist):
    """For each name, a model and its workbook."""
    small = Dataset("mnist", lambda: mnist.train.take(slice(500)), lambda: mnist.test)
    # A narrow hidden layer has the same formulas as a wide one, and LibreOffice opens it far sooner.
    models = {name: train(name, small, hidden=12, epochs=1, drawn=0) for name in RECIPES[:3]}
    models |= {name: load_model(weights(name)) for name in RECIPES[3:]}
    made = {name: (model, inference_workbook(model, small)) for name, model in models.items()}
    odd = {name: random_model(**settings) for name, settings in ODD_RECIPES.items()}
    odd["names"] = random_model(NAMES, hidden=3)
    odd["huge outputs"] = random_model(layers=[{"type": "dense"}, {"type": "sigmoid"}, {"type": "dense"}])
    for array in odd["huge outputs"].network.parameters.values():
        array *= 5000
    return made | {name: (model, inference_workbook(model, noise_data(model))) for name, model in odd.items()}


@pytest.fixture(scope="module")
def fresh(exports, program, tmp_path_factory):
    contents = {name: changed(content, Pixels=noise(model)) for name, (model, content) in exports.items()}
    for name in ["lines", *ODD_RECIPES]:
        contents[name, "untouched"] = exports[name][1]
    one_pixel = np.full((28, 28), None)
    one_pixel[3, 20] = 200
    for name, typed in [("learned-filters", {"Pixels": one_pixel}), ("names", {})]:
        seventh = values(stored(exports[name][1]), "SampleNames")[6]
        contents[name, "picked"] = changed(exports[name][1], Sample=seventh, **typed)

    wrong = io.BytesIO()
    with xlsxwriter.Workbook(wrong) as book:
        book.add_worksheet().write_formula(0, 0, "2+2", None, 99)
    contents["wrong result"] = wrong.getvalue()
    return recalculated(program("soffice"), tmp_path_factory.mktemp("calc"), contents)


def assert_answers(book, model, image):
    expected = model.in_float64().scores(image)[0]
    np.testing.assert_array_equal(values(book, "Pixels"), image)
    np.testing.assert_allclose(values(book, "Scores"), expected, rtol=0, atol=1e-9)
    assert values(book, "Answer") == values(book, "Classes")[expected.argmax()]


def test_libreoffice_really_recalculates(fresh):
    assert fresh["wrong result"].active["A1"].value == 4


@pytest.mark.parametrize("name", [*RECIPES, *ODD_RECIPES, "names", "huge outputs"])
def test_typing_over_the_pixels_gives_the_models_scores(name, exports, fresh):
    model = exports[name][0]
    assert_answers(fresh[name], model, noise(model))


@pytest.mark.parametrize("name", ["lines", *ODD_RECIPES])
def test_every_stored_result_is_true(name, exports, fresh):
    assert_same_results(stored(exports[name][1]), fresh[name, "untouched"])


def test_a_typed_pixel_stays_on_top_of_a_picked_sample(exports, fresh, mnist):
    image = mnist.test.matched_to(["4", "5"]).first_per_class(10).images[6].copy()
    image[3, 20] = 200
    book = fresh["learned-filters", "picked"]
    assert_answers(book, exports["learned-filters"][0], image)
    assert "Typed-over" in book["Pixels"]["B33"].value


def test_class_names_stay_text(exports, fresh):
    model, content = exports["names"]
    book = openpyxl.load_workbook(io.BytesIO(content))
    assert {(cell.data_type, cell.hyperlink) for cell in cells(book, "Classes").flat} == {("s", None)}
    shown = [openpyxl.utils.escape.unescape(name).strip("\u200b") for name in values(book, "Classes")]
    assert shown == NAMES
    assert_answers(fresh["names", "picked"], model, noise_data(model).train.images[6])  # the class *


def test_only_functions_that_every_spreadsheet_has(exports):
    used = set()
    for name in ["lines", *ODD_RECIPES]:
        for sheet in openpyxl.load_workbook(io.BytesIO(exports[name][1])):
            formulas = (cell.value for row in sheet for cell in row if cell.data_type == "f")
            used |= set(re.findall(r"([\w.]+)\(", " ".join(formulas)))
    assert used == SHARED_FUNCTIONS


def test_positive_is_red_and_negative_blue(exports):
    sheet = openpyxl.load_workbook(io.BytesIO(exports["lines"][1]))["dense1 weights"]
    ((rule,),) = (formats.rules for formats in sheet.conditional_formatting)
    low, _, high = (bytes.fromhex(colour.rgb[2:]) for colour in rule.colorScale.color)
    assert (low.index(max(low)), high.index(max(high))) == (2, 0)  # the strongest of red, green and blue


def test_a_model_whose_data_has_gone_still_exports():
    model = random_model(hidden=2)
    with pytest.warns(MnistnnWarning, match="plain stroke"):
        book = stored(inference_workbook(model))
    assert values(book, "Pixels").any()
    assert_answers(book, model, values(book, "Pixels"))


@pytest.mark.parametrize("recipe", RECIPES)
def test_the_recipes_fit_the_limits(recipe, weights):
    check_size(load_model(weights(recipe)))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([{"type": "dense", "units": 2000}], "weights; a workbook's limit"),
        ([{"type": "conv", "filters": 400, "kernel": 1}], "formulas; a workbook's limit"),
        (
            [{"type": "conv", "filters": n, "kernel": k} for n, k in [(400, [13, 10]), (1, 1)]],
            "Excel's limits",
        ),
        ([{"type": "tanh"}] * 70, "Excel's limits"),
    ],
)
def test_too_large_a_model_is_refused(layers, message):
    model = random_model(layers=[*layers, {"type": "dense"}])
    with pytest.raises(MnistnnError, match=message):
        inference_workbook(model, noise_data(model))


def test_an_unknown_layer_is_refused():
    class Softplus(Layer):
        def __call__(self, x):
            return np.logaddexp(0, x)

    model = random_model(hidden=2)
    model.network.layers.insert(1, Softplus(name="softplus1"))
    with pytest.raises(MnistnnError, match="no formulas for the Softplus layer"):
        inference_workbook(model, noise_data(model))


def test_the_command_writes_a_workbook(cli, weights, mnist):
    cli("export", weights("lines"), "-o", "網 net.xlsx")
    book = stored(Path("網 net.xlsx").read_bytes())
    assert book.sheetnames[:2] == ["Start", "Pixels"]
    assert_answers(book, load_model(weights("lines")), mnist.test.images[4])  # the first 4 or 5


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-o net.xls", 2, ".xlsx or .onnx"),
        ("-o net.onnx --training", 2, "for workbooks"),
        ("-o net.xlsx --steps 5", 2, "Add --training"),
        ("-o net.xlsx --training", 1, "lines or learned-filters"),
        ("-o net.xlsx --data nowhere", 1, "nowhere"),
        ("-o missing/net.xlsx", 1, "does not exist"),
    ],
)
def test_the_command_refuses_clearly(cli, options, status, message):
    random_model(hidden=2).save("w.npz")
    assert message in cli("export", "w.npz", *options.split(), status=status).stderr
    assert not list(Path().glob("net.*"))
