"""Runs as graphs, alone and in company. The CPU's stand-in goes through the same code as a GPU."""

import itertools
import os
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from fambench.errors import FallBackError
from fambench.execution.job import Conditions, Forecast, Job
from fambench.execution.pool import Pool
from fambench.execution.progress import Progress
from fambench.execution.slurm import bundled
from fambench.measures import train as train_measure
from fambench.records.results import Cell
from fambench.storage.store import Store
from fambench.training.batches import Batches
from fambench.training.losses import LossSpec
from fambench.training.tracks import Lender, track_for
from fambench.training.train import train
from fambench.training.windows import Windows
from tests.training.helpers import Checkpoints, RecordingTrack, experiment, finished, record

graphed = partial(experiment, cuda_graph=True)


@pytest.fixture
def track(device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    return lambda: track_for(device) if device.type == "cuda" else RecordingTrack()


def dropping():
    return nn.Dropout2d(0.2)


class Counting(nn.Module):
    """Its first hundred steps are all alike."""

    def __init__(self):
        super().__init__()
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x * 2 if self.calls > 100 else x


TICKS = itertools.count()


class CountingOutside(nn.Module):
    def forward(self, x):
        return x * 2 if next(TICKS) > 10**9 else x


class Drawing(nn.Module):
    def forward(self, x):
        return x * 2 if np.random.rand() < 1e-9 else x


class Reading(nn.Module):
    def forward(self, x):
        return x * 2 if x.abs().max() > 1e9 else x


class Averaging(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(()))

    def forward(self, x):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * x.detach().mean()
        return x - self.mean


class RampedLoss:
    calls = 0

    def __call__(self, logits, target):
        self.calls += 1
        return (logits - target).square().mean() * (1 + (self.calls > 100))


class Keeping(nn.Module):
    def forward(self, x):
        self.last = x.detach()
        return x


@pytest.mark.parametrize("block", ["fam", dropping, Keeping])
def test_a_graph_trains_as_eager_steps_do(block, track):
    eager, replayed = (
        record(experiment(block, cuda_graph=on), track=track()) for on in (False, True)
    )
    assert replayed.losses == pytest.approx(eager.losses, rel=1e-3)
    assert (replayed.recipe.cuda_graph, replayed.unrepeatable_because) == (True, None)


@pytest.mark.parametrize(
    ("block", "reason"),
    [
        (Counting, "`calls`"),
        (CountingOutside, "`TICKS`"),
        (Drawing, "NumPy's random"),
        (Reading, "reads a tensor"),
        (Averaging, "replaces a tensor"),
    ],
)
def test_python_that_a_graph_would_freeze_is_noticed(block, reason, track):
    with pytest.raises(FallBackError, match=reason) as raised:
        record(graphed(block), track=track())
    assert not raised.value.is_fatal


@pytest.mark.parametrize("replay", [lambda step: None, lambda step: (step(), step())])
def test_a_graph_that_is_empty_or_wrong_is_not_trusted(replay):
    class Faulty(RecordingTrack):
        def capture(self, step):
            return partial(replay, step)

    with pytest.raises(FallBackError, match="differed from eager"):
        record(graphed(steps=8), track=Faulty())


def test_a_graph_that_only_leaves_out_the_update_is_not_trusted():
    class Idle(RecordingTrack):
        def capture(self, step):
            def replay():
                weights = [weight.clone() for weight in step.__self__.model.parameters()]
                step()
                for weight, before in zip(step.__self__.model.parameters(), weights, strict=True):
                    weight.data.copy_(before)

            return replay

    with pytest.raises(FallBackError, match="differed from eager"):
        record(graphed(steps=200, learning_rate=1e-4), track=Idle())


def test_a_loss_that_counts_its_calls_is_noticed(track):
    with pytest.raises(FallBackError, match="`calls`"):
        record(replace(graphed(), own_loss=LossSpec.parse(RampedLoss)), track=track())


def test_the_tuned_backend_tests_the_buffers_that_it_trained():
    plain, tuned = (finished(experiment(Averaging, backend=b)).model for b in ("plain", "tuned"))
    torch.testing.assert_close(dict(tuned.named_buffers()), dict(plain.named_buffers()))


def test_a_stream_is_lent_again_only_when_its_run_is_gone():
    lender, runs = Lender("ab"), [RecordingTrack(), RecordingTrack()]
    assert [lender.lend_to(run) for run in runs] == ["a", "b"]
    runs[1].cycle = runs[1]
    runs[1] = RecordingTrack()
    assert lender.lend_to(runs[1]) == "b"


def test_runs_that_cannot_repeat_are_named(track):
    assert (
        "upsample_bilinear2d_backward"
        in record(graphed("none", "pspnet"), track=track()).unrepeatable_because
    )


def test_a_result_does_not_depend_on_company_or_on_resuming(track):
    planned = [graphed(dropping, seed=1), graphed(dropping, seed=2, steps=9), graphed("se")]
    kept = Checkpoints(checkpoint_seconds=0)
    alone = [record(each, kept if each is planned[0] else None, track=track()) for each in planned]
    turns, together = dict(enumerate(train(each, track(), Checkpoints()) for each in planned)), {}
    while len(together) < len(planned):
        for number in turns.keys() - together.keys():
            try:
                next(turns[number])
            except StopIteration as stop:
                together[number] = stop.value.record.model_copy(update={"seconds": 0})
    assert [together[number] for number in turns] == alone
    assert record(planned[0], Checkpoints(kept.written[2]), track=track()) == alone[0]


def test_data_that_stays_on_the_host_gives_the_same_course(track, device, monkeypatch):
    expected = record(graphed(), track=track()).losses
    # Another name for the CPU counts as another device.
    monkeypatch.setattr("fambench.training.stepper.home_for", lambda *_: torch.device("cpu:0"))
    planned = graphed()
    assert Batches(
        planned, Windows(planned.task.data, planned.split, torch.device("cpu:0")), device
    ).staged
    assert record(planned, track=track()).losses == expected


@pytest.mark.cuda
def test_a_compiled_graph_with_the_tuned_kernels_follows_the_same_course():
    gpu = torch.device("cuda")
    fast = record(graphed(compile=True, backend="tuned", precision="bfloat16"), device=gpu)
    assert fast.losses == pytest.approx(record(experiment(), device=gpu).losses, rel=0.05)


class Uncapturable(RecordingTrack):
    def capture(self, step):
        torch.rand = None  # as a failed capture leaves the process unusable
        raise RuntimeError("operation not permitted when stream is capturing")


def job_for(key, planned, device, track=RecordingTrack, at_turn_3=lambda context: None):
    def work(context):
        train_measure.track_for = (
            track_for if context.device.type == "cuda" and track is RecordingTrack else track
        )
        turns = train_measure.train_cell(context, planned, [], False, False)
        for turn in itertools.count():
            if turn == 3:
                at_turn_3(context)
            try:
                yield next(turns)
            except StopIteration as stop:
                return stop.value

    conditions = Conditions(checkpoint_seconds=0, hang_seconds=120)
    return Job(
        Cell(key=key, kind="train"),
        "train",
        work,
        lambda: Forecast(1),
        "device",
        conditions,
        company=8,
    )


def test_a_run_that_crashes_diverges_or_lacks_memory_costs_no_other(device, tmp_path):
    def crowded_out(context):
        if context.job.company > 4:
            raise torch.OutOfMemoryError("full")

    good, store = graphed(dropping), Store(tmp_path)
    jobs = [
        job_for("good", good, device),
        job_for("crowded", good, device, at_turn_3=crowded_out),
        job_for("counting", graphed(Counting), device),
        job_for("diverging", graphed(lambda: nn.Threshold(1e9, float("nan"))), device),
        job_for("crashing", good, device, at_turn_3=lambda _: os._exit(7)),
        job_for("spoiling", good, device, track=Uncapturable),
    ]
    with Pool(store, [str(device)], Progress(quiet=True)) as pool:
        pool.run(jobs)
        pool.run([replace(job_for("alone", good, device), company=1)])
    found = {job.key: store.read_outcome(job.key).result for job in jobs}
    alone = store.read_outcome("alone").result
    assert [found[key].scores for key in ("good", "crowded")] == [alone.scores] * 2
    assert [found[key].losses for key in ("good", "crowded")] == [alone.losses] * 2
    assert "exit status 7" in store.read_outcome("crashing").absence.reason
    assert found["diverging"].outcome == "diverged"
    assert "`calls`" in found["counting"].eager_because
    assert "could not be captured" in found["spoiling"].eager_because
    assert [found[key].recipe.cuda_graph for key in ("good", "counting", "spoiling")] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize(
    ("seconds", "company", "sizes"),
    [(1, 32, [32, 8]), (60, 32, [10] * 4), (1e5, 32, [5] * 8), (1, 1, [1] * 40)],
)
def test_short_runs_share_a_slurm_task(seconds, company, sizes):
    jobs = [
        Job(
            Cell(key=str(n), kind="train"),
            "train",
            None,
            lambda: Forecast(seconds),
            company=company,
        )
        for n in range(40)
    ]
    assert [len(bundle) for bundle in bundled(jobs, parallel=8)] == sizes
