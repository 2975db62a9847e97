"""Every measured table of the manual, and the function that measures it.

The function returns a text under each of its `keys`. If it needs the public data, it has the
parameter `folder`.
"""

from typing import NamedTuple


class Figure(NamedTuple):
    function: str  # in `benchmarks`, as module:name
    keys: str
    timed: bool = False  # It runs alone, in processes of its own, and so depends on all the code.
    page: str = "results.md"


def markers(name):
    """Return, by key, the name that a text has in its page: `<!-- name -->` to `<!-- /name -->`."""
    keys = FIGURES[name].keys.split()
    return {key: name if len(keys) == 1 else f"{name}/{key}" for key in keys}


FIGURES = {
    "combinations": Figure("combinations:table", "combinations", page="inputs.md"),
    "practice": Figure("quality:tables", "tables table-cells"),
    **{name: Figure(f"quality:{name}", name) for name in ("unseen", "suite", "bci", "ablation")},
    "networks": Figure("quality:networks", "networks prior"),
    "wrong-labels": Figure("quality:wrong_labels", "wrong-labels"),
    "intervals": Figure("intervals.coverage:main", "main sets"),
    **{
        f"intervals-{name}": Figure(f"intervals.coverage:{name}", name)
        for name in ("other", "further", "pbmc")
    },
    "designs": Figure("intervals.coverage:designs", "designs"),
    "designs-further": Figure("intervals.coverage:further_designs", "further-designs"),
    "studies": Figure("studies.tables:studies", "studies accept"),
    "null": Figure("studies.tables:null", "null"),
    "batches": Figure("studies.tables:batches", "batches"),
    "transfers": Figure("batches:tables", "transfers variants"),
    "weighted": Figure("studies.surveys:weighted", "weighted"),
    "curved": Figure("studies.surveys:curved", "curved"),
    "anchors": Figure("anchors:table", "anchors"),
    "ordered": Figure("ordered:table", "ordered"),
    "tags": Figure("tags:quality", "quality"),
    "tags-answers": Figure("tags:answers", "answers"),
    "names": Figure("codebook:names", "names"),
    "coarse": Figure("codebook:coarse", "coarse"),
    "pictures": Figure("pictures:table", "pictures"),
    "labelling": Figure("labelling:tables", "chosen forecast"),
    "novelty": Figure("novelty:table", "novelty"),
    "text": Figure("text:accuracy_table", "text"),
    "text-rounds": Figure("text:rounds_table", "rounds"),
    "sentence-models": Figure("sentence_models:table", "sentence-models"),
    **{
        f"votes-{name}": Figure(f"votes:{name}", name)
        for name in ("models", "unchecked", "shares", "single", "music", "crowd", "doubt")
    },
    "talks-helixes": Figure("talks.helixes:run", "helixes"),
    "talks-transductive": Figure("talks.tabular:run_transductive", "transductive"),
    "talks-inductive": Figure("talks.tabular:run_inductive", "inductive"),
    "talks-digits": Figure("talks.digits:run", "mnist5k digits"),
    "talks-four-features": Figure(
        "talks.four_features:run", "neutral neutral-seeds favourable favourable-seeds"
    ),
    "cover": Figure("cover:draw", "", page="README.md"),
    "moments": Figure("speed.moments:moments", "moments"),
    "speed-digits": Figure("speed.whole:digits", "digits machine", timed=True),
    **{
        f"speed-{name}": Figure(f"speed.whole:{name}", name, timed=True)
        for name in ("fashion", "loop", "growth", "classes", "tags", "texts", "explanations")
    },
    "speed-streaming": Figure("speed.whole:streaming", "streaming", timed=True),
    "speed-batches": Figure("batches:speed", "time", timed=True),
    "speed-analyses": Figure("studies.surveys:speed", "time", timed=True),
    "speed-votes": Figure("votes:size", "size", timed=True),
    "speed-kernels": Figure("speed.kernels:kernels", "kernels", timed=True),
    **{
        f"statement-{name}": Figure(f"statement:{name}", name, timed=True)
        for name in ("mixing", "counts", "memory")
    },
}
