"""RapidOCR's recogniser on a folder of pictures of one line each. It prints as `mnistnn predict --json` does.

This is its best form for such pictures: without its detector, which is slower and loses lines, and in batches.
"""

import json
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps
from rapidocr import RapidOCR

paths = [path for name in map(Path, sys.argv[1:]) for path in (sorted(name.iterdir()) if name.is_dir() else [name])]
engine = RapidOCR(params={"Global.use_det": False, "Global.use_cls": False, "Global.log_level": "error"})
images = [np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))[..., ::-1] for path in paths]
result = engine.recognize_txt(images)
for path, text, score in zip(paths, result.txts, result.scores, strict=True):
    print(json.dumps({"file": str(path), "text": text, "confidence": float(score)}))
