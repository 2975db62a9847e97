"""What is the answer, and how far can it be trusted?"""

from nebc_bayes._messages import Message, Setting
from nebc_bayes.answers.posterior import Posterior
from nebc_bayes.answers.unlabeled_groups import group_note
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.inference.fit import Fit

_MOST_CLASSES = 20  # that are listed, unless the summary is verbose


def summary(fit: Fit, verbose: bool, level: float = 0.9) -> Message:
    posterior = Posterior.of(fit.posterior)
    lines = [*_answer(posterior, verbose, level), *group_note(fit), fit.design_note]
    if verbose:
        return Message.of_lines([*lines, posterior.__repr__(), *_settings(fit)])
    lines += [Message("Trouble in the chains: ", text) for text in posterior.trouble]
    if posterior.approximations:
        how = Setting("verbose", words="summary(verbose=True)")
        lines.append(Message("The result is approximate; ", how, " says how."))
    return Message.of_lines(lines)


def _answer(posterior: Posterior, verbose: bool, level: float) -> list[str]:
    if not posterior.unlabelled.size:
        return ["Every row is labelled."]
    counts = posterior.class_count_intervals(level)
    size = len(posterior.unlabelled) + posterior.observed.rows_left_out
    accuracy, interval = posterior.expected_accuracy(level), f"{100 * level:g}% interval"
    is_large = counts["mean"].rank(method="first", ascending=False) <= _MOST_CLASSES
    listed, classes = counts if verbose else counts[is_large], posterior.classes.tolist()
    lines = [
        f"Expected accuracy on the unlabelled rows: {accuracy['mean']:.1%} "
        f"({interval} {accuracy['lower']:.1%} to {accuracy['upper']:.1%})",
        f"Classes of the {size:,} unlabelled rows, with {interval}s:",
        *(
            f"  {name!r}: {mean:,.0f} ({lower:,.0f} to {upper:,.0f})"
            + ", as the sum of its classes" * (name not in classes)
            for name, (mean, lower, upper) in zip(listed.index.tolist(), listed.values, strict=True)
        ),
    ]
    rest = len(counts) - len(listed)
    return [*lines, f"  and {rest:,} smaller classes"] if rest else lines


def _settings(fit: Fit) -> list[str]:
    check = fit.label_check
    settings = ", ".join(f"{name} {value:.2g}" for name, value in fit.base.describe().items())
    learned = "from held-out labels and its prior" if len(check.rows) else "from its prior alone"
    learned = learned if fit.posterior.problem.counts is None else "from the counts"

    def source(name: str, if_joint: str) -> str:
        chosen = if_joint if fit.posterior.sampler == "joint" else learned
        chosen = "as there are votes" if name == "gamma" and fit.observed.votes else chosen
        return "as given" if name in fit.given else chosen

    return [
        f"Base: {fit.base_name}" + (f" ({settings})" if settings else ""),
        *_experts(fit.base.expert_weights),
        f"γ = {fit.gamma:g}, {source('gamma', 'the median of its prior')}"
        if fit.anchors is None
        else f"{len(fit.anchors):,} anchors, {source('anchors', '')}",
        f"α = {fit.alpha:.3g}, {source('alpha', 'the median of its draws')}",
        _graph_verdict(check),
    ]


def _experts(weights: dict[str, float]) -> list[str]:
    ranked = sorted(weights.items(), key=lambda item: -item[1])
    listed = ", ".join(f"{name} {weight:.2f}" for name, weight in ranked)
    return [f"The experts that carried the answer, by weight: {listed}"] if weights else []


def _graph_verdict(check: LabelCheck) -> str:
    if check.graph_gain is None:
        return "Whether the graph helped was not measured."
    verdict = {
        True: "The graph helped",
        False: "The graph made no clear improvement",
        None: "The labels are too few to tell whether the graph helped",
    }[check.graph_helped]
    return f"{verdict}: it changed the held-out log score by {check.graph_gain:+.2f} per label."
