"""Each lab runs at its small size on public names alone, draws its picture, and gives the result that it promises."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from mnistnn import nn

LABS = sorted((Path(__file__).parents[1] / "labs").glob("*.py"))
CURES = "relus", "batch norm", "short cuts"
EXPECTED = {
    "1": lambda said, found: (
        "`slope` is wrong" in said
        and "\nPReLU passes" in said
        and abs(found["PReLU accuracy"] - found["WrongPReLU accuracy"]) < 0.02
    ),
    "2": lambda said, found: (
        found["sigmoids first gradient over last"] < 0.001
        and found["sigmoids accuracy"] < 0.15
        and min(found[f"{cure} accuracy"] for cure in CURES) > 0.8
    ),
    "3": lambda said, found: found["autoencoder squared error"] < 0.7 * found["PCA squared error"],
    "4": lambda said, found: (
        found["plain accuracy"] > 0.95
        and found["plain accuracy under attack"] < 0.25
        and found["hardened accuracy under attack"] > 0.8
    ),
    "5": lambda said, found: found["largest difference"] < 1e-12 and found["accuracy"] > 0.9,
    "6": lambda said, found: (
        found["recognised"] > 0.8 and found["generated digits' distance"] > 0.7 * found["real new digits' distance"]
    ),
}


@pytest.mark.parametrize(
    "lab", [LABS[0], *(pytest.param(lab, marks=pytest.mark.slow) for lab in LABS[1:])], ids=lambda path: path.stem
)
def test_a_lab(lab, one_blas_thread):
    source = lab.read_text(encoding="utf-8")
    assert set(re.findall(r"^(?:from|import) (mnistnn\S*)", source, re.MULTILINE)) == {"mnistnn"}
    assert set(re.findall(r"\bnn\.(\w+)", source)) <= set(nn.__all__)
    said = subprocess.check_output([sys.executable, lab, "--small"], text=True)
    found = {name: float(figure) for name, figure in re.findall(r"^(.*): ([\d.e+-]+)$", said, re.MULTILINE)}
    assert EXPECTED[lab.name[0]](said, found), said
    assert Path(f"{lab.stem[2:]}.png").stat().st_size > 10_000
