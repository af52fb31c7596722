"""Makes the benchmark's input files in the current folder. Usage: inputs.py NAME..."""

import io
import struct
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
from PIL import Image

import mnistnn

data = mnistnn.load_data("mnist")


def table():
    rows = np.column_stack([data.train.labels, data.train.images.reshape(-1, 784)]).tolist()
    header = ",".join(["label", *(f"pixel{index}" for index in range(784))])
    Path("train.csv").write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def pixels():
    np.save("pixels.npy", data.test.images[:, None].astype(np.float32))


def photo():
    """Twelve megapixels of unevenly lit, noisy paper with five digits."""
    ink = Image.fromarray(np.hstack(data.test.images[:5])).resize((3000, 600), Image.Resampling.BICUBIC)
    page = np.linspace(170, 230, 4000) + np.random.default_rng(0).normal(0, 4, (3000, 4000))
    page[1200:1800, 500:3500] *= 1 - np.asarray(ink) / 300
    Image.fromarray(page.astype(np.uint8)).convert("RGB").save("photo.jpg", quality=92)


def page():
    """Fifty lines of a hundred digits."""
    rows = data.test.images[:5000, :, 3:-3].reshape(50, 100, 28, 22).swapaxes(1, 2).reshape(50, 28, -1)
    ink = np.pad(np.pad(rows, ((0, 0), (6, 6), (0, 0))).reshape(50 * 40, -1), 40)
    Image.fromarray(~ink).resize((3420, 3120), Image.Resampling.BICUBIC).save("page.png")


def snapshots():
    """A folder for each class, with photos of one digit."""
    for index in range(100):
        ink = Image.fromarray(np.pad(data.test.images[index], ((16, 16), (26, 26)))).resize((1600, 1200))
        Path(folder := f"snapshots/{data.test.labels[index]}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(210 - 0.7 * np.asarray(ink))).convert("RGB").save(f"{folder}/{index}.jpg")


def small():
    Path("small").mkdir()
    for index, image in enumerate(data.test.images[:1000]):
        Image.fromarray(~image).resize((64, 64), Image.Resampling.BICUBIC).save(f"small/{index}.png")


def named():
    """Ten thousand of the data set's own images as files, labelled both by their names and by a table."""
    Path("named").mkdir()
    names = [f"{index}_{label}.png" for index, label in enumerate(data.test.labels)]
    for name, image in zip(names, data.test.images, strict=True):
        Image.fromarray(image).save(f"named/{name}")
    rows = [f"{name},{label}" for name, label in zip(names, data.test.labels, strict=True)]
    Path("named.csv").write_text("\n".join(["file,label", *rows]))


def parquet():
    """As Hugging Face stores pictures."""
    images = []
    for image in data.test.images:
        Image.fromarray(image).save(file := io.BytesIO(), "PNG")
        images.append({"bytes": file.getvalue()})
    pyarrow.parquet.write_table(pyarrow.table({"image": images, "label": data.test.labels}), "test.parquet")


def sheets():
    """A ruled table of 20 × 8 numbers on A4 at 300 dots to the inch, and a PDF of ten such pages."""
    ink = np.zeros((20 * 40 + 1, 8 * 72 + 1), np.uint8)
    for index in range(20 * 8):
        top, left = index // 8 * 40 + 6, index % 8 * 72 + 12
        ink[top : top + 28, left : left + 44] = np.hstack(data.test.images[2 * index : 2 * index + 2, :, 3:-3])
    ink[::40] = ink[:, ::72] = 200
    sheet = Image.fromarray(~np.pad(ink, 30)).resize((2480, 3508), Image.Resampling.BICUBIC)
    sheet.save("sheet.jpg")
    sheet.save("sheets.pdf", resolution=300, save_all=True, append_images=[sheet] * 9)


def corrected():
    """A hundred numbers of five digits, and their right answers."""
    Path("corrected").mkdir()
    rows = ["file,text"]
    for index in range(100):
        digits = data.test.take(slice(5 * index, 5 * index + 5))
        ink = np.pad(np.hstack(digits.images[:, :, 3:-3]), 8)
        Image.fromarray(~ink).resize((252, 88), Image.Resampling.BICUBIC).save(f"corrected/{index}.png")
        rows.append(f"{index}.png,{''.join(digits.names)}")
    Path("corrected/answers.csv").write_text("\n".join(rows))


def sizes():
    """IDX folders of a hundredth of MNIST, and of ten times it."""
    for name, factor in (("tiny", 0.01), ("tenfold", 10)):
        Path(name).mkdir()
        for prefix, split in (("train", data.train), ("t10k", data.test)):
            for kind, array in (("images-idx3", split.images), ("labels-idx1", split.labels.astype(np.uint8))):
                array = np.resize(array, (round(len(array) * factor), *array.shape[1:]))
                header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
                Path(name, f"{prefix}-{kind}-ubyte").write_bytes(header + array.tobytes())


def pupils():
    """Thirty models, each with its own choice of images."""
    Path("class").mkdir()
    for seed in range(30):
        mnistnn.train("dense", data, seed=seed, epochs=1, per_class=400 + seed).save(f"class/{seed}.npz")


for wanted in sys.argv[1:]:
    globals()[wanted]()
