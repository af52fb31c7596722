"""scikit-learn's 784-200-10 network, in float32. Usage: sklearn_dense.py --seed N"""

import json
import sys
import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import mnistnn

warnings.simplefilter("ignore", ConvergenceWarning)
data = mnistnn.load_data("mnist")
train, test = (split.images.reshape(-1, 784) / np.float32(255) for split in (data.train, data.test))
model = MLPClassifier((200,), batch_size=256, max_iter=5, random_state=int(sys.argv[2]))
began = time.perf_counter()
model.fit(train, data.train.labels)
seconds = time.perf_counter() - began
print(json.dumps({"seconds": seconds, "performance": model.score(test, data.test.labels)}))
