"""Runs with made-up records, whose analysis can be worked out by hand."""

import numpy as np

from fambench.records.counts import Counted, OpCounts
from fambench.records.data import DataSummary, SplitSummary
from fambench.records.lung_ct import lung_scoring
from fambench.records.overlap import Confusion, overlap_shares
from fambench.records.recipe import Recipe
from fambench.records.results import Cell, Described, Environment, Outcome, Results
from fambench.records.scores import Scores
from fambench.records.suite import Suite, TrainSettings
from fambench.records.timing import TimingGroup, Timings, Workload
from fambench.records.training import Floors, Trained
from fambench.records.variant import Variant

SHAPE = (1, 1, 672, 752)
NONE, SE, CBAM, FAM = (Variant(block=name) for name in ("none", "se", "cbam", "fam"))
MACHINE = Environment(
    device="cpu", processor="Test", threads=2, tf32=False, cudnn_autotune=False,
    torch="2.14", python="3.11", system="Linux",
)  # fmt: skip


def scores(dices):
    """One patient for each Dice, each with 10,000 lesion pixels and as many predicted."""
    hits = [round(10_000 * dice) for dice in dices]
    patients = {n: Confusion(10, tp, 10_000 - tp, 10_000 - tp) for n, tp in enumerate(hits)}
    return Scores(shares=overlap_shares(patients))


def cell(kind, result, environment=MACHINE, **labels):
    return Cell(
        key=f"{kind}{labels}",
        kind=kind,
        outcome=Outcome(result=result, environment=environment),
        **labels,
    )


def train_cells(
    block,
    dices,
    network="unet",
    losses=(0.5, 0.4, 0.3),
    outcome="trained",
    recipe=None,
    environment=MACHINE,
    budget=1,
    control=None,
):
    """`dices` is seeds x patients."""
    recipe = recipe or Recipe(steps=10 * len(losses), precision="float32")
    steps = [10 * n for n in range(1, len(losses) + 1)]
    return [
        cell(
            "train",
            Trained(
                recipe=recipe,
                outcome=outcome,
                losses=losses,
                loss_steps=steps,
                seconds=6.0,
                scores=scores(row),
            ),
            environment,
            network=network,
            variant=Variant(block=block, control=control),
            budget=budget,
            seed=seed,
            fold=0,
            shape=SHAPE,
            recipe=recipe,
        )
        for seed, row in enumerate(np.asarray(dices))
    ]


def at_two_budgets(block, dices, early=None, **options):
    early = dices if early is None else early
    short = Recipe(steps=8, precision="float32")
    return [
        *train_cells(block, dices, **options),
        *train_cells(block, early, budget=0.25, recipe=short, **options),
    ]


def count_cell(
    block, params, macs, network="unet", unknown=None, kind="count-network", shape=SHAPE
):
    counts = OpCounts(
        params=params,
        macs=macs,
        by_operator={},
        by_module={},
        unknown=unknown or {},
        counted_on="shapes",
    )
    return cell(
        kind,
        Counted(shape=shape, width=1, counts=counts),
        network=network,
        variant=Variant(block=block),
        shape=SHAPE,
    )


def time_cell(
    medians,
    noise=0.002,
    peaks=None,
    network="unet",
    environment=MACHINE,
    seed=0,
    kind="time-network",
    **work,
):
    jitter = np.random.default_rng(seed)
    wall = {
        name: list(ms * (1 + noise * jitter.standard_normal(40))) for name, ms in medians.items()
    }
    workload = Workload(shape=SHAPE, **work)
    group = TimingGroup(
        workload=workload,
        width=1,
        variants=[Variant(block=name) for name in medians],
        timings=Timings(device=environment.device, wall_ms=wall),
        peak_bytes=peaks or dict.fromkeys(medians, 1000),
        prior_ms=3.0,
    )
    return cell(kind, group, environment, network=network, workload=workload)


def run_of(cells, patients=8, lung_dice=0.3, **data):
    trained = [each for each in cells if each.kind == "train"]
    summary = {
        "name": "ward", "key": "k", "synthetic": False, "size": SHAPE[2:], "slices": 100,
        "positive": 60, "scans": patients, "patients": patients, "lung_masks": "automatic",
        "lung_coverage": 0.2, "lesion_in_lungs": 0.9, "prior_dice": 0.4, "fixed_prior_dice": 0.3,
        "notes": [],
    }  # fmt: skip
    split = SplitSummary(
        by="patient" if patients else "slice",
        train_positive=48,
        train_negative=32,
        test_positive=12,
        test_negative=8,
        test_patients=patients,
    )
    floors = Floors(scores={"whole lung": scores([lung_dice])})
    timed = [
        name
        for each in cells
        if (group := each.result(TimingGroup))
        for name in group.timings.wall_ms
    ]
    blocks = dict.fromkeys(["none", *(each.block for each in cells if each.block), *timed])
    networks = dict.fromkeys(each.network for each in cells if each.network)
    seeds = 1 + max((each.seed for each in trained), default=0)

    def described(name):
        is_standard = name in ("none", "se", "cbam", "fam") or name in networks
        return Described(
            name=name,
            source=name,
            options={},
            standard_name=name if is_standard else None,
            takes_prior=name == "fam",
        )

    return Results(
        fambench_version="0",
        command="fambench run",
        suite=Suite(
            name="made-up",
            blocks=list(blocks),
            networks=list(networks),
            train=TrainSettings(seeds=seeds),
        ),
        environment=MACHINE,
        blocks=[described(name) for name in blocks],
        networks=[described(name) for name in networks],
        data=DataSummary(**summary | data) if trained else None,
        scoring=lung_scoring(bool(patients)) if trained else None,
        splits=[split] if trained else [],
        cells=[*cells, *[cell("floors", floors, fold=0)] * bool(trained)],
    )
