"""Reading suites, and planning them."""

import pytest

from fambench import InputError, api
from fambench.execution.progress import Progress
from fambench.runs.suite import SHIPPED, load_suite, read_request


def written(tmp_path, text):
    path = tmp_path / "mine.toml"
    path.write_text(text, encoding="utf-8")
    return path


def planned(suite="quick", **settings):
    return api.plan(
        read_request(suite).plus(settings), "", Progress(quiet=True), "cpu", None, None, "local"
    ).plan


@pytest.mark.parametrize("name", SHIPPED)
def test_shipped_suites_load(name):
    assert load_suite(name).blocks == ["none", "se", "cbam", "fam"]


def test_the_paper_suite_is_the_papers_protocol():
    train = load_suite("paper").train
    recipe = train.recipe_for("unet", 2815)
    assert (recipe.steps, recipe.batch, recipe.learning_rate, recipe.width) == (
        281_500,
        1,
        0.001,
        1,
    )
    assert (recipe.recipe, recipe.precision, train.split, train.size) == (
        "paper",
        "float32",
        "slice",
        (672, 752),
    )
    with pytest.raises(InputError, match="--data PATH"):
        planned("paper")


def test_a_setting_displaces_inherited_ones_that_would_overrule_it(tmp_path):
    suite = load_suite(
        written(tmp_path, "\ufeff[train]\r\nsteps = 7\r\n[time]\r\nnetwork_width = 0.5")
    )
    assert {suite.train.recipe_for(network, 99).steps for network in suite.networks} == {7}
    assert (suite.name, suite.time.network_width, suite.time.cpu_network_width) == (
        "mine",
        0.5,
        None,
    )
    assert load_suite("paper", {"train": {"steps": 9}}).train.recipe_for("fcn", 2815).steps == 9
    assert load_suite("standard", {"networks": ["fcn"]}).train.networks is None


def test_paths_are_relative_to_the_suite(tmp_path):
    suite = load_suite(
        written(tmp_path, 'blocks = ["b.py:B,k=1", {spec = "c.py:C"}, "se"]\n[data]\npath = "ct"')
    )
    assert suite.blocks == [f"{tmp_path}/b.py:B,k=1", {"spec": f"{tmp_path}/c.py:C"}, "se"]
    assert suite.data.path == str(tmp_path / "ct")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[train]\nstpes = 3", "Did you mean 'train.steps'"),
        ("[trian]\nsteps = 3", "Did you mean 'train'"),
        ("[train]\nlr = 3", "Did you mean 'train.learning_rate'"),
        ('[train]\ncompile = "atuo"', "Did you mean 'auto'"),
        ("seeds = 3", r"belongs in \[train\]"),
        ("[train]\nblocks = []", "belongs at the top"),
        ("[train.per_network.fcn]\nstep = 3", "Did you mean 'train.per_network.fcn.steps'"),
        ("[train.per_network.unte]\nsteps = 3", "Did you mean 'unet'"),
        ('backend = "tunned"', "Did you mean 'tuned'"),
        ('blocks = ["fan"]', "Did you mean 'fam'"),
        ('extends = "standrd"', "Did you mean 'standard'"),
        ('block_shape = "16x652x752"', "give 4 sizes"),
        ('[train]\nsize = "9000x64"', "limit of 4096"),
        ("[train]\nsteps = 0", "greater than or equal to 1"),
        ("[train]\nseeds = 1000\nfolds = 5", "over the limit of 20,000"),
        ('blocks = ["se,name=A", "fam,name=A"]', "Two different attention blocks are called 'A'"),
        ("blocks = [se]", "not valid TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        planned(written(tmp_path, text))


def test_sweeps_multiply_out():
    sweep = {"channels": [16, 64], "batches": [1, 8]}
    time = {
        "sweep": sweep,
        "precisions": ["float32", "bfloat16"],
        "modes": ["inference", "forward+backward"],
    }
    workloads = {cell.workload for cell in planned(only=["time"], time=time).of_kind("time-blocks")}
    assert len(workloads) == 16
    assert {work.shape[:2] for work in workloads} == {(1, 16), (1, 64), (8, 16), (8, 64)}


def test_keys_follow_what_decides_a_result():
    def keys(**settings):
        return {str(cell): cell.key for cell in planned("smoke", **settings).cells}

    def changed_kinds(**settings):
        return {
            label.split()[0]
            for label, key in keys(**settings).items()
            if before.get(label, key) != key
        }

    before = keys()
    assert changed_kinds(train={"seeds": 2}, hang_seconds=5) == set()
    assert changed_kinds(train={"learning_rate": 0.02}) == {"train"}
    assert changed_kinds(data={"prior_threshold": 70}) == {"train", "floors"}
    assert changed_kinds(blocks=["se", "cbam", "fam", "eca"]) == {
        "time-blocks",
        "time-network",
        "time-sites",
        "time-trained",
    }


def test_a_run_that_can_give_verdicts_trains_a_second_budget_and_the_priors_baseline():
    def trained(**train):
        return {
            (str(c.variant), c.recipe.steps)
            for c in planned("smoke", blocks=["fam"], train=train).of_kind("train")
        }

    names = ["none", "fam", "none + prior-input"]
    assert trained() == trained(seeds=2, budgets=[1]) == {(name, 80) for name in names}
    assert trained(seeds=2) == {(name, steps) for name in names for steps in (20, 80)}


def test_a_gpu_has_its_own_defaults_which_options_override():
    request = read_request("standard")
    on_cpu, on_gpu = request.resolved(), request.resolved(on_gpu=True)
    assert (on_cpu.train.networks, on_cpu.time.graphs, on_cpu.time.precisions) == (
        ["unet"],
        [False],
        ["float32"],
    )
    assert (len(on_gpu.train.networks), on_gpu.time.graphs, on_gpu.time.precisions) == (
        6,
        [False, True],
        ["float32", "bfloat16"],
    )
    assert on_gpu.train.width >= 0.25 and on_gpu.train.batch >= 8 and on_gpu.train.steps >= 2000
    assert request.plus({"train": {"steps": 5}}).resolved(on_gpu=True).train.steps == 5


@pytest.mark.parametrize(
    ("suite", "train", "expected"),
    [
        ("quick", {}, ("bfloat16", True, False, 32)),
        ("quick", {"steps": 10**6, "width": 1}, ("bfloat16", True, True, 32)),
        ("quick", {"cuda_graph": False}, ("bfloat16", False, False, 1)),
        ("paper", {"size": "64x64"}, ("float32", True, False, 32)),
    ],
)
def test_what_a_gpu_trains_with(suite, train, expected):
    """Planning for a cluster's GPUs needs none here."""
    settings = {
        "only": ["train"],
        "networks": ["unet"],
        "slurm": {"gpus": 1},
        "data": {"required": False},
        "train": train,
    }
    job = api.plan(
        read_request(suite).plus(settings), "", Progress(True), "auto", None, None, "slurm"
    ).jobs[-1]
    assert (
        job.cell.recipe.precision,
        job.cell.recipe.cuda_graph,
        job.cell.recipe.compile,
        job.company,
    ) == expected


def test_replacing_a_networks_own_attention_adds_the_baseline_without_it():
    plan = planned(
        "smoke", only=["count"], blocks=["eca,replace=SEModule"], networks=["timm:seresnet18"]
    )
    assert [block.name for block in plan.blocks] == [
        "none",
        "eca (replace=SEModule)",
        "none (replace=SEModule)",
    ]
