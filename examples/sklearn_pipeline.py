"""Diagnose breast masses from 30 measurements, some of them missing, with no scaler and no search for a penalty."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline

from priorfit.sklearn import Classifier

X, is_benign = load_breast_cancer(return_X_y=True, as_frame=True)
diagnosis = is_benign.map({0: "malignant", 1: "benign"})
X = X.mask(np.random.default_rng(0).random(X.shape) < 0.02)  # the data are complete, so lose a few cells

pipeline = make_pipeline(SimpleImputer(strategy="median"), Classifier()).set_output(transform="pandas")
scores = cross_validate(pipeline, X, diagnosis, scoring=["accuracy", "neg_log_loss"])
print(f"Held-out accuracy {scores['test_accuracy'].mean():.1%}, log loss {-scores['test_neg_log_loss'].mean():.3f}\n")

pipeline.fit(X, diagnosis)
cases, model = pipeline[:-1].transform(X.iloc[[19, 40, 99]]), pipeline[-1]
print("The probability of malignancy, and its 95% interval:")
print(np.column_stack([model.predict_proba(cases)[:, 1], model.predict_interval(cases)]).round(3), end="\n\n")
print(model.result_.learned)
