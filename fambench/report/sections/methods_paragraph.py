"""A paragraph on the method, with its references, that can be pasted into a paper."""

from fambench.analysis.findings import Findings
from fambench.loading.syntax import options_text
from fambench.records.base import plural
from fambench.records.recipe import Recipe
from fambench.records.results import Described
from fambench.report import labels
from fambench.report.references import REFERENCES, Reference
from fambench.report.wording import listed

OPTIMISERS = {"adam": "Adam", "adamw": "AdamW", "sgd": "SGD with Nesterov momentum of 0.9"}
SCHEDULES = {
    "constant": "a constant rate of {}",
    "trapezoid": (
        "a rate that rose to {} over the first 5% of steps and fell to zero over the last 40%"
    ),
    "cosine": "a rate that rose to {} over the first 5% of steps and followed a cosine to zero",
    "poly": "a rate that rose to {} over the first 5% of steps and decayed polynomially",
}
AUGMENTATIONS = {
    "spatial": "spatial transforms",
    "flip": "flips",
    "intensity": "changes of intensity",
}


def references(findings: Findings) -> list[Reference]:
    names = [each.source for each in (*findings.blocks.values(), *_networks(findings))]
    names += ["monai"] if findings.trained and "hd95" in findings.metric_names else []
    return list(dict.fromkeys(REFERENCES[name] for name in names if name in REFERENCES))


def methods_paragraph(findings: Findings) -> str:
    networks = _networks(findings)
    scored = {variant for (_, variant), row in findings.trained.items() if row.score is not None}
    blocks = [findings.blocks[b] for b in findings.attention if b in scored or not findings.trained]
    place = f" in {listed(map(_cited, networks))}" if networks else ""
    sentences = [
        f"We measured {listed(map(_cited, blocks)) or 'no attention'}{place} with fambench "
        f"{findings.results.fambench_version}."
    ]
    for network in (each for each in networks if each.options):
        verb = "started from pretrained weights, and " if network.options.get("pretrained") else ""
        sentences.append(f"{network.name} {verb}was built with {options_text(network.options)}.")
    if (prior := findings.suite.data.prior) and any(block.takes_prior for block in blocks):
        sentences.append(f"The prior was made from each image by {prior}.")
    if findings.trained:
        sentences += [*_training(findings), *_scoring(findings)]
    if findings.network_counts or findings.block_counts or findings.trained_counts:
        sentences.append(
            "MACs are the multiply-accumulates of the convolutions and matrix products of one "
            "forward pass."
        )
    if any(each.timings for each in findings.all_latencies):
        processes = plural(findings.suite.time.processes, "fresh process")
        sentences.append(
            f"Latency is the median of interleaved rounds in {processes}, on "
            f"{findings.timing_hardware}."
        )
    return " ".join(sentences)


def _networks(findings: Findings) -> list[Described]:
    return [findings.networks[name] for name in findings.gains.networks or findings.networks]


def _cited(each: Described) -> str:
    found = REFERENCES.get(each.source)
    return f"{each.name} ({found.citation})" if found else each.name


def _training(findings: Findings) -> list[str]:
    assert findings.data
    recipes = [row.recipe for row in findings.trained.values()]
    recipe: Recipe = recipes[0]
    rates = " or ".join(f"{rate:g}" for rate in sorted({each.learning_rate for each in recipes}))
    decay = f" (weight decay {recipe.weight_decay:g})" if recipe.weight_decay else ""
    changes = listed(AUGMENTATIONS[kind] for kind in recipe.augment)
    return [
        f"Networks at {labels.width_text(each.width for each in recipes)} were trained on "
        f"{findings.data_label} "
        f"for {labels.steps_text(findings)}, on batches of {recipe.batch} "
        f"{labels.samples_text(findings)} in "
        f"{recipe.precision}.",
        f"The loss was {labels.loss_text(findings)}, and the optimiser "
        f"{OPTIMISERS[recipe.optimizer]}{decay}, "
        f"with {SCHEDULES[recipe.schedule].format(rates)}.",
        f"Augmentation was random {changes}." if changes else "There was no augmentation.",
        labels.split_text(findings),
        "Under each seed, all methods had the same starting weights, batches and augmentation.",
    ]


def _scoring(findings: Findings) -> list[str]:
    scoring, row = findings.results.scoring, next(iter(findings.trained.values()))
    assert scoring
    recalibrated = (
        ", after recomputing any BatchNorm statistics on training data"
        if row.recipe.recalibrate
        else ""
    )
    sentences = [
        f"The last step's weights were tested{recalibrated}.",
        f"{findings.metric.title} is "
        f"{'the ' if scoring.unit else ''}{labels.score_detail(findings)}, "
        f"with {plural(findings.suite.train.seeds, 'seed')}.",
    ]
    if "hd95" in findings.metric_names:
        sentences.append(
            f"HD95 comes from MONAI's surface distances ({REFERENCES['monai'].citation}). Empty "
            "labels "
            "are left out of it, and an empty prediction counts as the image's diagonal."
        )
    if any(findings.gains.overall(block).estimate for block in findings.attention):
        sentences.append(
            f"Intervals are paired by seed and {scoring.unit}, under a crossed random-effects "
            "model, "
            f"with Bonferroni's correction for {plural(findings.gains.comparisons, 'comparison')}."
        )
    if row.shorter:
        sentences.append(
            f"Every method was also trained for {row.shorter.budget:.0%} of the steps, and was "
            "called "
            "better only if its gain did not fade with the longer training."
        )
    return sentences
