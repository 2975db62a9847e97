"""Every measured table of the manual, and the function that measures it.

The function returns a text for each of its `markers`, which stand in the page as `<!-- name -->`
and `<!-- /name -->`. If it needs the public data, it has the parameter `folder`.
"""

from typing import NamedTuple


class Figure(NamedTuple):
    function: str  # in `benchmarks`, as module:name
    page: str
    markers: str
    timed: bool = False  # It runs alone, in processes of its own, and so depends on all the code.


FIGURES = {
    "combinations": Figure("combinations:table", "inputs.md", "combinations"),
    "practice": Figure("quality:tables", "benchmarks.md", "tables table-cells"),
    "unseen": Figure("quality:unseen", "benchmarks.md", "unseen"),
    "suite": Figure("quality:suite", "benchmarks.md", "suite machine"),
    "bci": Figure("quality:bci", "benchmarks.md", "bci"),
    "networks": Figure("quality:networks", "benchmarks.md", "networks prior"),
    "ablation": Figure("quality:ablation", "benchmarks.md", "ablation"),
    "wrong-labels": Figure("quality:wrong_labels", "benchmarks.md", "wrong-labels"),
    "intervals": Figure("intervals.coverage:main", "intervals.md", "main sets"),
    "intervals-other": Figure("intervals.coverage:other", "intervals.md", "other"),
    "intervals-further": Figure("intervals.coverage:further", "intervals.md", "further"),
    "designs": Figure("intervals.coverage:designs", "intervals.md", "designs"),
    "designs-further": Figure(
        "intervals.coverage:further_designs", "intervals.md", "further-designs"
    ),
    "intervals-pbmc": Figure("intervals.coverage:pbmc", "intervals.md", "pbmc"),
    "studies": Figure("studies.tables:studies", "analyses.md", "studies accept"),
    "null": Figure("studies.tables:null", "analyses.md", "null"),
    "batches": Figure("studies.tables:batches", "analyses.md", "batches"),
    "transfers": Figure("batches:tables", "batches.md", "transfers variants"),
    "speed-batches": Figure("batches:speed", "batches.md", "time", timed=True),
    "weighted": Figure("studies.surveys:weighted", "analyses.md", "weighted"),
    "curved": Figure("studies.surveys:curved", "analyses.md", "curved"),
    "speed-analyses": Figure("studies.surveys:speed", "analyses.md", "time", timed=True),
    "anchors": Figure("anchors:table", "anchors.md", "anchors"),
    "ordered": Figure("ordered:table", "ordered-classes.md", "ordered"),
    "tags": Figure("tags:quality", "tags.md", "quality"),
    "tags-answers": Figure("tags:answers", "tags.md", "answers"),
    "names": Figure("codebook:names", "codebook.md", "names"),
    "coarse": Figure("codebook:coarse", "codebook.md", "coarse"),
    "pictures": Figure("pictures:table", "tables.md", "pictures"),
    "labelling": Figure("labelling:tables", "next-labels.md", "chosen forecast"),
    "novelty": Figure("novelty:table", "unlabeled-groups.md", "novelty"),
    "text": Figure("text:accuracy_table", "tables.md", "text"),
    "text-rounds": Figure("text:rounds_table", "labelling.md", "rounds"),
    "sentence-models": Figure("sentence_models:table", "tables.md", "sentence-models"),
    **{
        f"votes-{name}": Figure(f"votes:{name}", "votes.md", name)
        for name in ("models", "unchecked", "shares", "single", "music", "crowd", "doubt")
    },
    "talks-helixes": Figure("talks.helixes:run", "talks.md", "helixes"),
    "talks-transductive": Figure("talks.tabular:run_transductive", "talks.md", "transductive"),
    "talks-inductive": Figure("talks.tabular:run_inductive", "talks.md", "inductive"),
    "talks-digits": Figure("talks.digits:run", "talks.md", "mnist5k digits"),
    "talks-four-features": Figure(
        "talks.four_features:run", "talks.md", "neutral neutral-seeds favourable favourable-seeds"
    ),
    "cover": Figure("cover:draw", "README.md", ""),
    "moments": Figure("speed.moments:moments", "speed.md", "moments"),
    "speed-digits": Figure("speed.whole:digits", "speed.md", "digits machine", timed=True),
    **{
        f"speed-{name}": Figure(f"speed.whole:{name}", "speed.md", name, timed=True)
        for name in ("fashion", "loop", "classes", "growth", "texts", "explanations", "streaming")
    },
    "speed-kernels": Figure("speed.kernels:kernels", "speed.md", "kernels", timed=True),
    "speed-tags": Figure("tags:speed", "tags.md", "time", timed=True),
    "speed-votes": Figure("votes:size", "votes.md", "size", timed=True),
    **{
        f"statement-{name}": Figure(f"statement:{name}", "numpyro.md", name, timed=True)
        for name in ("mixing", "counts", "memory")
    },
}
