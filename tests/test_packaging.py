import json
import subprocess
import sys
import zipfile
from pathlib import Path

from PIL import Image

ROOT = Path(__file__).parents[1]


def test_a_wheel_holds_all_that_the_commands_need(cli, mnist):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", Path.cwd()], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(Path().glob("*.whl"))) as wheel:
        wheel.extractall("site")
    site = {"PYTHONPATH": str(Path("site").resolve())}
    where = [sys.executable, "-c", "import mnistnn.model.recipe as recipe; print(recipe.FOLDER)"]
    assert subprocess.run(where, env=site, capture_output=True, text=True).stdout.startswith(site["PYTHONPATH"])

    assert json.loads(cli("train", "--config", "learned-filters", "--json", env=site).stdout)["performance"] > 0.99
    cli("visualize", "weights.npz", "-o", "report.html", env=site)
    Image.fromarray(mnist.test.images[0]).save("seven.png")
    assert json.loads(cli("predict", "seven.png", "--json", env=site).stdout)["text"] == "7"
