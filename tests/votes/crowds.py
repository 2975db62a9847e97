import numpy as np
import pandas as pd


def blobs(size=240, seed=0, apart=1.0):
    """Three classes that the features tell apart only in part."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(3, size=size)
    return rng.normal(size=(size, 4)) + apart * np.eye(4)[truth], truth, rng


def noisy(truth, accuracy, rng):
    wrong = (truth + rng.integers(1, 3, len(truth))) % 3
    return np.where(rng.random(len(truth)) < accuracy, truth, wrong)


def first(truth, count):
    return pd.Series(truth).where(np.arange(len(truth)) < count)


def log_loss(probs, truth):
    return -np.log(probs[np.arange(len(truth)), truth]).mean()
