"""Which inputs and settings do not combine, for Python, the command line and the manual alike.

Every other pair is used, so that nothing is accepted and then ignored.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from nebc_bayes._messages import Message, Setting

# These are no arguments, or not under these names.
WORDS = {
    "counts": "a table of counts",
    "votes_alone": "a fit with no trusted label",
    "coarse": "a label that names a parent",
    "dask": "a Dask DataFrame",
    "sparse": "a sparse X",
    "base=array": "an array as base",
    "base=classifier": "a scikit-learn classifier as base",
    "base=own": "a Base of your own",
    "base=function": "a NumPyro function as base",
}
_FIXED_BASES = "base=uniform base=array base=classifier"
_OTHER_BASES = f"{_FIXED_BASES} base=graph_gp base=logistic base=function"
_CHANCES = "strata label_probability"


class Conflict(NamedTuple):
    option: str
    others: str  # the options that it excludes, with spaces between them
    reason: str
    unless: str = ""  # an option under which they do combine
    only_with: str = ""  # an option without which they do combine


CONFLICTS = (
    Conflict(
        "tags",
        "counts order batches prior_proba class_proportions costs parents base sampler "
        "anchors anchors=None max_atoms num_chains num_warmup exact map",
        "each tag has two classes, a base that borrows from the other tags, and the ρ/λ sampler",
    ),
    Conflict(
        "counts",
        f"votes prior_proba batches audit groups {_CHANCES} class_proportions label_design "
        "unlabeled parents",
        "it is about single labels",
    ),
    Conflict("counts", "vector_columns", "no expert reads counts", unless="base=own"),
    Conflict(
        "counts",
        "base=graph_gp",
        "it learns from them only under the joint sampler",
        unless="sampler=joint",
    ),
    Conflict(
        "votes_alone", f"audit groups {_CHANCES} label_design", "it is about the trusted labels"
    ),
    Conflict("votes", f"{_OTHER_BASES} base=own", "votes are experts of the default base"),
    Conflict(
        "coarse",
        f"{_OTHER_BASES} base=own sampler=joint anchors",
        "only the default base learns from it. `dependent_dirichlet` takes it as log_likelihood",
    ),
    Conflict("prior_proba", _OTHER_BASES, "only the default base, or your own, weighs it"),
    Conflict("vector_columns", _OTHER_BASES, "only the default base, or your own, reads them"),
    Conflict(
        "sampler=joint",
        f"votes prior_proba vector_columns batches audit groups {_CHANCES} class_proportions "
        "label_design",
        "that sampler has no experts and no label model, which use the labels twice",
    ),
    Conflict(
        "sampler=joint",
        f"{_FIXED_BASES} base=own",
        'it needs "graph_gp", "logistic" or a NumPyro function',
    ),
    Conflict(
        "base=function",
        "sampler=auto sampler=rho_lambda sampler=collapsed sampler=nuts",
        'such a base needs sampler="joint"',
    ),
    Conflict(
        "sparse",
        "base=logistic base=function",
        'under the joint sampler it needs dense features, unlike "graph_gp"',
        only_with="sampler=joint",
    ),
    Conflict(
        "alpha=0", "sampler=nuts sampler=joint", 'g* is discrete there, and needs "collapsed"'
    ),
    Conflict("anchors", "gamma", "anchors set γ to 0 or 1 on every row"),
    Conflict(
        "label_design=None", f"audit {_CHANCES}", "it serves the label model, which None turns off"
    ),
    Conflict("strata", "label_probability audit label_design", "each says how labels were picked"),
    Conflict("label_probability", "audit label_design", "each says how labels were picked"),
    Conflict(
        "graph=precomputed",
        "affinity batches n_neighbors length_scales vector_columns",
        "X is then the affinity matrix. For a network with features, use fit(X, y, affinity=W)",
    ),
    Conflict("affinity", "graph=dense n_neighbors batches", "the given network is the graph"),
    Conflict("affinity", "length_scales", "no distance is taken on a network", unless="base=own"),
    Conflict("dask", "affinity graph=precomputed", "a network cannot be sampled row by row"),
)


def options_of(given: Mapping[str, object]) -> set[str]:
    """Name these inputs and settings as the conflicts do: as `name`, and as `name=value`."""
    named = {name for name, value in given.items() if value is not None}
    valued = {name: value for name, value in given.items() if isinstance(value, str | None)}
    return named | {f"{name}={value}" for name, value in valued.items()}


def refuse_conflicts(options: Collection[str]) -> None:
    for option, others, reason, unless, only_with in CONFLICTS:
        if option in options and unless not in options and only_with in {"", *options}:
            for other in filter(options.__contains__, others.split()):
                both = setting_of(other), " does not combine with ", setting_of(option)
                raise ValueError(Message(*both, f": {reason}. Drop one of the two."))


def setting_of(option: str) -> Setting | str:
    name, _, value = option.partition("=")
    words = option if value in ("None", "0") else None  # Python writes these with no quotes.
    return WORDS.get(option) or Setting(name, value.lower() or None, words)
