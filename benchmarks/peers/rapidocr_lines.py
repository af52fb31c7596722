"""RapidOCR's recogniser on pictures of one line each. It prints as `mnistnn predict --json` does.

This is its best form for such pictures: one thread for each picture, on every core, and without its detector,
which is slower and loses lines.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from rapidocr import RapidOCR

SETTINGS = {
    "Global.use_det": False,
    "Global.use_cls": False,
    "Global.log_level": "error",
    "EngineConfig.onnxruntime.intra_op_num_threads": 1,
}


def read(path):
    colours = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    result = engine.recognize_txt([colours[..., ::-1]])  # it wants blue first
    return {"file": str(path), "text": result.txts[0], "confidence": float(result.scores[0])}


paths = [path for name in map(Path, sys.argv[1:]) for path in (sorted(name.iterdir()) if name.is_dir() else [name])]
engine = RapidOCR(params=SETTINGS)
with ThreadPoolExecutor(os.process_cpu_count()) as pool:
    for answer in pool.map(read, paths):
        print(json.dumps(answer))
