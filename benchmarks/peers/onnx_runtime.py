"""Times ONNX Runtime on w.onnx and pixels.npy, without the imports, and prints JSON. Usage: onnx_runtime.py BATCH"""

import json
import sys
import timeit

import numpy as np
import onnxruntime

batch = int(sys.argv[1])
session = onnxruntime.InferenceSession("w.onnx")
pixels = np.load("pixels.npy")


def answer_all():
    return [session.run(None, {"pixels": pixels[start : start + batch]}) for start in range(0, len(pixels), batch)]


print(json.dumps({"seconds": min(timeit.repeat(answer_all, number=1, repeat=9))}))
