"""An edit that no source file shows still changes a block's or a network's key."""

import json
import os

import pytest
import torch
from torch import nn

from fambench import BlockSpec, InputError, api
from fambench.execution.progress import Progress
from fambench.networks.spec import NetworkSpec
from fambench.runs.suite import read_request

FROM_OUTSIDE = """
import json, os, torch
from torch import nn
def setting(name):
    return json.load(open(os.environ["SETTINGS"]))[name]
class Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv = nn.Conv2d(channels, 1, setting("kernel"), padding="same")
        nn.init.normal_(self.conv.weight, std=setting("start"))
        self.scale = nn.Parameter(torch.zeros(1))  # hides the rest from the output
    def forward(self, x):
        gate = nn.functional.dropout(self.conv(x), setting("dropout"), self.training)
        gate = getattr(torch, setting("activation"))(gate / setting("temperature"))
        return x + self.scale * gate * torch.tensor(setting("table")).sum()
def network():
    return nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), Block(4), nn.Conv2d(4, 1, 1))
"""
SETTINGS = {
    "kernel": 3,
    "start": 0.1,
    "dropout": 0.1,
    "activation": "tanh",
    "temperature": 2,
    "table": [1.0, 2.0],
}
EDITS = {
    "kernel": 5,
    "start": 0.1001,
    "dropout": 0.2,
    "activation": "sigmoid",
    "temperature": 3,
    "table": [1.0, 2.5],
}


@pytest.fixture
def settle(tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(FROM_OUTSIDE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SETTINGS", "settings.json")
    return lambda **edits: (tmp_path / "settings.json").write_text(json.dumps(SETTINGS | edits))


@pytest.mark.parametrize(
    ("kind", "text"), [(BlockSpec, "mine.py:Block"), (NetworkSpec, "mine.py:network")]
)
def test_every_edit_in_a_data_file_gives_a_new_version(settle, kind, text):
    def version(**edits):
        settle(**edits)
        torch.rand(3)  # the caller's random state decides nothing
        return kind.parse(text).version

    versions = [version(), *(version(**{name: value}) for name, value in EDITS.items())]
    assert len(set(versions)) == len(versions)
    assert version() == versions[0]


def test_an_edit_during_the_run_is_refused(settle):
    settle()
    spec = BlockSpec.parse("mine.py:Block")
    assert spec.version
    spec.require_unchanged()
    settle(kernel=5)
    with pytest.raises(InputError, match="edited during the run"):
        spec.require_unchanged()


def test_a_notebooks_settings_object_and_the_environment_count(monkeypatch):
    class Config:
        kernel = 1

    def mine(channels):
        return nn.Conv2d(
            channels, channels, Config.kernel, padding="same", bias="BIAS" in os.environ
        )

    versions = {BlockSpec.parse(mine).version}
    Config.kernel = 7
    versions.add(BlockSpec.parse(mine).version)
    monkeypatch.setenv("BIAS", "1")
    state = torch.get_rng_state()
    assert len({*versions, BlockSpec.parse(mine).version}) == 3
    assert torch.equal(torch.get_rng_state(), state)


READING_A_SETTING = """
import json, os
def level():
    return json.load(open(os.environ["SETTINGS"]))["level"]
def prior(image):
    return (image > level()).astype("float32")
def loss(logits, target):
    return (logits - level() * target).square().mean()
"""


@pytest.mark.parametrize(("table", "key"), [("data", "prior"), ("train", "loss")])
def test_a_prior_or_a_loss_is_known_by_what_it_does(table, key, tmp_path, monkeypatch):
    (tmp_path / "own.py").write_text(READING_A_SETTING)
    monkeypatch.setenv("SETTINGS", str(tmp_path / "settings.json"))
    request = read_request("smoke").plus(
        {"only": ["train"], "train": {"size": "16x16"}}, {table: {key: f"{tmp_path}/own.py:{key}"}}
    )

    def key_at(level):
        (tmp_path / "settings.json").write_text(json.dumps({"level": level}))
        planned = api.plan(request, "", Progress(True), "cpu", None, None, "local")
        return planned.plan.of_kind("train")[0].key

    first, second, *again = map(key_at, (50, 150, 50, 150))
    assert first != second and again == [first, second]
