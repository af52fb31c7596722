"""Times one call inside Python, without the imports, and prints JSON. Usage: calls.py NAME"""

import json
import sys
import timeit

import numpy as np

import mnistnn


def inference():
    model, images = mnistnn.load_model("w.npz"), mnistnn.load_data().test.images
    return lambda: model.scores(images), 9


def table():
    return lambda: mnistnn.load_data("train.csv").train, 2


def pandas_table():
    import pandas

    return lambda: pandas.read_csv("train.csv", dtype=np.uint8), 2


choices = {function.__name__: function for function in (inference, table, pandas_table)}
call, repeats = choices[sys.argv[1]](*map(int, sys.argv[2:]))
print(json.dumps({"seconds": min(timeit.repeat(call, number=1, repeat=repeats))}))
