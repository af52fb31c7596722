"""The estimator, inside scikit-learn."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from mnistnn import Classifier

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
X, y = load_digits(return_X_y=True)


@pytest.mark.slow
def test_scikit_learns_own_checks():
    excused = {"check_supervised_y_2d": "a column of labels is taken without scikit-learn's own warning"}
    results = check_estimator(Classifier(min_updates=60), expected_failed_checks=excused, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"} == {}


@pytest.mark.parametrize(
    "estimator",
    [
        Classifier(),
        Classifier("fast", validation=100),
        make_pipeline(StandardScaler(), Classifier()),
        make_pipeline(PCA(30), Classifier()),
        make_pipeline(MinMaxScaler(), Classifier(validation=100)),
        make_pipeline(MinMaxScaler(), Classifier("fast", validation=100)),
    ],
    ids=["pixels", "cnn", "scaled", "pca", "min-max", "min-max cnn"],
)
def test_cross_validation(estimator):
    assert cross_val_score(estimator, X, y, cv=2).mean() > 0.91


def test_a_search_reaches_every_setting_and_answers_in_the_labels_own_terms():
    words = np.array(["zero", "one", "two"])[y[y < 3]]
    grid = {"lr": np.array([1e-9, 0.05]), "optimizer__momentum": [0.5], "hidden": [(12, 6)]}
    search = GridSearchCV(Classifier(epochs=40, validation=20), grid, cv=2).fit(16 - X[y < 3].reshape(-1, 8, 8), words)
    model = search.best_estimator_.model_
    assert (search.best_params_["lr"], model.metadata.recipe.optimizer.momentum) == (0.05, 0.5)
    assert (model.outline(), model.classes) == ("dense 12, relu, dense 6, relu, dense", ("one", "two", "zero"))
    assert search.predict(16 - X[:3].reshape(-1, 8, 8)).tolist() == ["zero", "one", "two"]


@pytest.mark.parametrize("columns", [64, 65])
def test_one_large_column_and_one_wild_row_do_no_harm(columns):
    rng = np.random.default_rng(0)
    features = rng.random((600, columns))
    labels = features[:, 1] > 0.5
    features[:, 1] += labels
    features[:, 0] *= 1e6
    features[0] = 999_999
    assert Classifier(validation=50).fit(features[:400], labels[:400]).score(features[400:], labels[400:]) > 0.95


def test_columns_are_known_by_their_names_and_random_state_is_the_seed():
    frame = pd.DataFrame(X[:200], columns=[f"p{n}" for n in range(64)])
    fitted = [Classifier(epochs=2, validation=20, random_state=seed).fit(frame, y[:200]) for seed in (1, 1, 2)]
    first, again, other = (each.predict_proba(frame) for each in fitted)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert fitted[0].feature_names_in_.tolist() == list(frame)
    with pytest.raises(ValueError, match="same order"):
        fitted[0].predict(frame[list(frame)[::-1]])


def test_it_does_not_need_scikit_learn():
    code = (
        "import sys, mnistnn; mnistnn.Classifier(epochs=1).fit([[0], [1]], [0, 1]); assert 'sklearn' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
