"""Bayesian neighborhood-based classification: fill in missing labels and say how sure you are."""

from nebc_bayes import plots, propagation
from nebc_bayes.bases.programs import logistic_base
from nebc_bayes.ddd.conditionals import rho_lambda
from nebc_bayes.ddd.models import ddd_model, relaxed_model
from nebc_bayes.ddd.triangle import triangle
from nebc_bayes.estimators.ddd import DDDClassifier
from nebc_bayes.estimators.folds import hidden_label_folds
from nebc_bayes.estimators.harmonic import HarmonicClassifier
from nebc_bayes.estimators.label_iteration import LabelIterationClassifier
from nebc_bayes.estimators.length_scale_learner import LengthScaleLearner
from nebc_bayes.estimators.parametric import ParametricNeBC
from nebc_bayes.estimators.storage.file import load, save
from nebc_bayes.exceptions import DataWarning
from nebc_bayes.graph.dense_walk import walk_matrix
from nebc_bayes.graph.truncation import truncated_walk
from nebc_bayes.graph.walk import walk_operator
from nebc_bayes.posterior.cross_check import cross_check
from nebc_bayes.posterior.inference import sample_joint_posterior, sample_posterior
from nebc_bayes.posterior.result import Posterior
from nebc_bayes.posterior.sweep import sweep_alpha
from nebc_bayes.samplers.kernels import CollapsedGibbs, RhoLambdaGibbs

__all__ = [
    "CollapsedGibbs",
    "DDDClassifier",
    "DataWarning",
    "HarmonicClassifier",
    "LabelIterationClassifier",
    "LengthScaleLearner",
    "ParametricNeBC",
    "Posterior",
    "RhoLambdaGibbs",
    "cross_check",
    "ddd_model",
    "hidden_label_folds",
    "load",
    "logistic_base",
    "plots",
    "propagation",
    "relaxed_model",
    "rho_lambda",
    "sample_joint_posterior",
    "sample_posterior",
    "save",
    "sweep_alpha",
    "triangle",
    "truncated_walk",
    "walk_matrix",
    "walk_operator",
]
