"""Whole runs on colour pictures, volumes and classes."""

import pytest
from safetensors.torch import load_file

import fambench
from fambench import api
from fambench.execution.progress import Progress
from fambench.records.data import DataSummary
from fambench.runs.data_plan import patch_for
from fambench.runs.suite import read_request
from tests import commands
from tests.tasks import folders

PRIOR = "def bright(image):\n    return (image[..., 0] > 128).astype('float32')\n"


def run(tmp_path, folder, **settings):
    return fambench.run(
        "smoke",
        data=folder,
        only="train",
        settings=settings,
        out=tmp_path / "out",
        quiet=True,
        jobs=1,
    )


def test_colour_pictures_with_the_users_own_prior(tmp_path):
    (tmp_path / "prior.py").write_text(PRIOR)
    data = folders.colour_pictures(tmp_path / "data")
    words = "--data", data, "--prior", f"{tmp_path}/prior.py:bright", "--steps", 12
    done = commands.fambench("run", "smoke", *words, cwd=tmp_path)
    assert "so the task is segmentation" in done.stderr
    out = tmp_path / "reports" / "smoke"
    rows = commands.read_csv(out / "summary.csv")
    assert [(row["attention"], row["control"]) for row in rows][-2:] == [
        ("fam", ""),
        ("none", "prior-input"),
    ]
    assert all(
        row[key]
        for row in rows
        for key in ("params", "macs", "latency_ms", "images_per_second", "score", "hd95")
    )
    # The prior's own channel: a 3x3 kernel for each of the first layer's 8 outputs.
    assert int(rows[-1]["params"]) - int(rows[0]["params"]) == 72
    report = (out / "report.md").read_text()
    assert [
        word for word in ("lung", "lesions", "Table 3", "claim", str(tmp_path)) if word in report
    ] == []
    assert "<img" in (out / "cases.html").read_text()


def test_volumes_are_trained_in_patches_and_tested_whole(tmp_path):
    settings = {
        "blocks": ["se", "fam", "coordinate", "triplet"],
        "data": {"dims": 3},
        "train": {"steps": 60, "patch": "8x16x16"},
    }
    done = run(tmp_path, folders.volumes(tmp_path / "data"), **settings)
    table = done.summary.set_index("attention")
    assert done.failures == []
    assert "flips" not in done.report.read_text()  # one class may be another's mirror image
    assert table.score["none"] > 0.8 and table.score["se"] > 0.8
    assert (table.hd95_unit["se"], table.count_shape["se"]) == ("mm", "1x1x8x16x16")
    assert table.status[["fam", "triplet"]].tolist() == ["not applicable"] * 2
    assert "--prior" in table.reason["fam"] and "no 3-D form" in table.reason["triplet"]


def test_classes_keep_their_given_split_and_plot_its_validation(tmp_path):
    done = run(
        tmp_path,
        folders.classes(tmp_path / "data"),
        blocks=["se"],
        train={"steps": 30, "batch": 8, "width": 0.25},
    )
    assert (
        done.table3[["network", "metric", "split", "status"]].values.tolist()
        == [["resnet20", "accuracy", "given", "ok"]] * 2
    )
    assert done.table3.score.min() > 0.9 and done.table3.dsc.isna().all()
    assert all(len(cell.outcome.result.validation) == 5 for cell in done.results.of_kind("train"))
    with pytest.raises(fambench.InputError, match="sees whole images"):
        run(tmp_path, tmp_path / "data", train={"patch": "8x8"})
    assert "validation scores" in done.report.read_text()
    assert "True class" in (done.folder / "cases.html").read_text()


def test_the_plan_comes_from_the_data_and_gives_way_to_the_user(tmp_path):
    def recipe(**train):
        request = read_request("quick").plus({"data": {"path": str(data)}, "train": train})
        return (
            api.plan(request, "", Progress(True), "cpu", None, None, "local")
            .plan.of_kind("train")[0]
            .recipe
        )

    data = folders.colour_pictures(tmp_path)
    chosen, own = recipe(), recipe(steps=7, patch="32x32", batch=2, learning_rate=0.1)
    assert (chosen.patch, chosen.batch, chosen.steps > 1000) == ((64, 64), 8, True)
    assert (own.patch, own.batch, own.steps, own.learning_rate) == ((32, 32), 2, 7, 0.1)
    assert recipe(run_seconds=10).steps == pytest.approx(chosen.steps / 10, rel=0.06)


@pytest.mark.parametrize(
    ("size", "device", "patch"),
    [
        ((35, 50, 35), "cpu", (32, 48, 32)),
        ((960, 999), "cpu", (96, 96)),
        ((30, 500), "cpu", (16, 496)),
        ((40, 512, 512), "cuda", (40, 224, 232)),
    ],
)
def test_patches(size, device, patch):
    assert patch_for(DataSummary.model_construct(size=size, dims=len(size)), device) == patch


def test_replacing_a_models_own_attention_and_loading_the_weights(tmp_path):
    network, block = "timm:seresnet18", "eca,replace=SEModule"
    train = {"steps": 2, "batch": 4, "save_weights": True}
    settings = {"networks": [network], "blocks": [block], "train": train}
    done = run(tmp_path, folders.classes(tmp_path / "data"), **settings)
    unchanged, *others = done.summary.params
    # Eight SE modules, two at each width, with hidden widths of a sixteenth but at least 8.
    own = 2 * sum(2 * c * h + c + h for c, h in ((64, 8), (128, 8), (256, 16), (512, 32)))
    # ECA's kernels have 3 weights at 64 channels, and 5 at the other widths.
    assert sorted(others) == [unchanged - own, unchanged - own + 2 * (3 + 5 + 5 + 5)]
    weights = done.runs[done.runs.attention.str.startswith("eca")].weights.item()
    model = fambench.build_network(network, block, signature=done.results.signature)
    model.load_state_dict(load_file(done.folder / weights))


def test_the_report_names_the_outside_test_set_and_what_else_the_user_chose(tmp_path):
    (tmp_path / "prior.py").write_text(PRIOR)
    outside = folders.colour_pictures(tmp_path / "elsewhere", count=14)
    for picture in sorted(outside.rglob("*.png"), key=lambda path: path.name)[:20]:
        picture.unlink()  # those that the training set has too
    settings = {
        "blocks": ["fam"],
        "networks": ["unet,min_channels=16"],
        "data": {"test_path": str(outside), "prior": f"{tmp_path}/prior.py:bright"},
        "train": {"steps": 2},
    }
    done = run(tmp_path, folders.colour_pictures(tmp_path / "data"), **settings)
    assert "DSC on elsewhere" in (done.folder / "report.md").read_text()
    methods = (done.folder / "tables" / "methods.tex").read_text()
    told = ("test set was elsewhere", "min\\_channels=16", "prior.py:bright", "\\cite{wu2022fam}")
    assert [words for words in told if words not in methods] == []
