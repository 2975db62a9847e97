"""What was fitted, and how far can it be trusted?"""

from nebc_bayes._messages import Message
from nebc_bayes.answers.posterior import Posterior
from nebc_bayes.answers.unlabeled_groups import group_note
from nebc_bayes.bases.held_out import LabelCheck
from nebc_bayes.calibration.design import note
from nebc_bayes.inference.fit import Fit


def summary(fit: Fit) -> Message:
    posterior, check = Posterior.of(fit.posterior), fit.label_check
    settings = ", ".join(f"{name} {value:.2g}" for name, value in fit.base.describe().items())
    learned = "from held-out labels and its prior" if len(check.rows) else "from its prior alone"

    def source(name: str, if_joint: str) -> str:
        chosen = if_joint if posterior.sampler == "joint" else learned
        return "as given" if name in fit.given else chosen

    lines = [
        posterior.__repr__(),
        f"Base: {fit.base_name}" + (f" ({settings})" if settings else ""),
        *_experts(fit.base.expert_weights),
        f"γ = {fit.gamma:g}, {source('gamma', 'the median of its prior')}",
        f"α = {fit.alpha:.3g}, {source('alpha', 'the median of its draws')}",
        _graph_verdict(check),
        note(fit.design),
    ]
    if posterior.unlabelled.size:
        lines.append(
            "Expected accuracy on the unlabelled rows: {mean:.1%} "
            "(90% interval {lower:.1%} to {upper:.1%})".format(**posterior.expected_accuracy())
        )
    return Message.of_lines(lines + group_note(fit))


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
