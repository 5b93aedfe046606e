"""Each command, as a user runs it."""

import json
import re
import subprocess
import sys

import pytest

from tests.commands import ROOT, fambench, read_csv, tiny_suite

TABLE2 = (
    "attention shape conv_flops linear_flops pooling_flops relu_flops sigmoid_flops total_flops "
    "fvcore_macs thop_macs ptflops_macs printed_flops latency_ms device"
)
TABLE3 = (
    "network attention params macs paper_rule_macs fvcore_macs dsc fn_fp latency_ms status "
    "count_shape time_shape time_width train_shape train_width steps data lung_masks "
    "dsc_kind device"
)


@pytest.fixture(scope="module")
def smoke(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smoke")
    return folder / "reports" / "smoke", fambench("run", "smoke", "--device", "cpu", cwd=folder)


def test_smoke_fills_both_tables(smoke):
    out, done = smoke
    table2, table3 = read_csv(out / "table2.csv"), read_csv(out / "table3.csv")
    assert [row["total_flops"] for row in table2] == ["7844993", "129440450", "114241026"]
    assert [row["printed_flops"] for row in table2] == ["7844993", "164790402", "149606018"]
    assert all(row[column] for row in table2 for column in TABLE2.split())
    assert all(row[column] for row in table3[:4] for column in TABLE3.split())
    assert all(float(row["dsc"]) > float(row["whole_lung_dsc"]) for row in table3[:4])
    assert (table3[4]["dsc"], table3[4]["reason"]) == ("", "Not in this run: train.")
    assert done.stdout.splitlines()[-1] == "Report: reports/smoke/report.html"
    assert "left]" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr


def test_the_report_rebuilds_each_printed_row_of_table_2(smoke):
    text = (smoke[0] / "report.md").read_text()
    assert text.count("| to the digit |") == 3
    assert (
        "| fam | Rebuilt with all three causes | 99,047,552 | 0 | 15,689,728 | 505,346 | "
        "34,363,392 |" in text
    )


def test_outputs_hold_no_absolute_path(smoke):
    shared = [path for path in smoke[0].iterdir() if path.is_file()]
    for folder in (str(smoke[0].parent), str(ROOT), sys.prefix):
        assert [path.name for path in shared if folder in path.read_text()] == []


def test_report_and_compare_need_no_torch_and_change_nothing(smoke, tmp_path):
    out = smoke[0]
    before = {path: path.read_bytes() for path in out.glob("*.*")}
    script = "import sys; sys.modules['torch'] = None; from fambench.cli import main; main()"
    for words in (
        ["report", out],
        ["compare", out, out, "--time-tolerance", "5%", "--out", tmp_path],
        ["report", out, out, "--out", tmp_path / "both"],
    ):
        subprocess.run([sys.executable, "-c", script, *words], check=True, capture_output=True)
    assert {path: path.read_bytes() for path in before} == before
    assert "Passed" in (tmp_path / "compare.md").read_text()
    assert "smoke (2)" in (tmp_path / "both" / "report.html").read_text()
    assert "would replace" in fambench("report", out, out, "--out", out, status=2).stderr


def test_dry_run_lists_what_is_left_and_writes_nothing(smoke):
    out = smoke[0]
    before = sorted(out.rglob("*"))
    text = fambench(
        "run", "smoke", "--device", "cpu", "--seeds", 2, "--out", out, "--dry-run"
    ).stdout
    # The baseline with the prior as an input is the second `none`. Each is run at two budgets.
    left = re.findall(r"to do +train unet (\w+) .* seed 1", text)
    assert sorted(left) == sorted(2 * ["none", "se", "cbam", "fam", "none"])
    assert re.search(r"15 to run\.\n.*time .* memory .* GB, disk", text)
    assert sorted(out.rglob("*")) == before


def test_run_gates_against_a_baseline(tmp_path):
    def run(reduction, *words, **expected):
        block = f"se,reduction={reduction},name=mine"
        return fambench(
            "run",
            tiny_suite(tmp_path),
            "--only",
            "count",
            "--attention",
            block,
            *words,
            cwd=tmp_path,
            **expected,
        )

    run(4, "--out", "base")
    assert "128 to 256" in run(2, "--baseline", "base", "--out", "new", status=1).stdout
    assert "<failure" in (tmp_path / "new" / "compare.xml").read_text()
    assert "improved" in fambench("compare", "new", "base", cwd=tmp_path).stdout
    assert "own baseline" in run(2, "--baseline", "base", "--out", "base", status=2).stderr


def test_count():
    (fam,) = json.loads(fambench("count", "FAM", "--json").stdout)
    assert (fam["paper_flops"], fam["params"], fam["peers"]["torch"]["unit"]) == (
        114_241_026,
        132,
        "FLOPs",
    )
    text = fambench("count", "se", "--network", "UNet++", "--no-peers").stdout
    assert text.index("+231,936") < text.index("47,406,916")


def test_time():
    words = "--shape", "1x8x32x32", "--seconds", 0.1, "--device", "cpu", "--json"
    rows = json.loads(fambench("time", "cbam", "fam", *words).stdout)
    assert [(row["attention"], row["latency_baseline"]) for row in rows] == [
        (name, "cbam") for name in ("cbam", "fam", "(floor)")
    ]
    assert len(rows[1]["samples_ms"]) == rows[1]["rounds"] >= 6
    text = fambench(
        "time", "se", "--network", "fcn", "--shape", "1x1x32x32", "--seconds", 0.1
    ).stdout
    assert re.search(r"Estimated added.*Measured added", text)


def test_check_and_list(tmp_path):
    (tmp_path / "bad.py").write_text(
        "import torch\nclass Bad(torch.nn.Module):\n def forward(self, x): return x[0]"
    )
    assert "returns 64x32x32" in fambench("check", "bad.py:Bad", cwd=tmp_path, status=1).stdout
    assert "not applicable" in fambench("check", "non-local").stdout
    (tmp_path / "wide.py").write_text("from torch import nn\nwide = lambda c: nn.GroupNorm(128, c)")
    assert (
        "passed"
        in fambench(
            "check", "wide.py:wide", "--network", "unet,min_channels=128", cwd=tmp_path
        ).stdout
    )
    listed = fambench("list").stdout
    assert all(
        f"  {name} " in listed for name in ("criss-cross", "timm:NAME", "pspnet", "standard")
    )


def test_data_inspect(shared_data, tmp_path):
    summary = json.loads(
        fambench("data", "inspect", shared_data / "covid20-nifti", "--json", cwd=tmp_path).stdout
    )
    assert (summary["slices"], summary["positive"], summary["patients"]) == (45, 27, 5)
    assert (
        "cannot be split"
        in fambench("data", "inspect", shared_data / "tumour-hu", cwd=tmp_path).stdout
    )
    assert (
        tmp_path / "reports" / "data" / "tumour-hu" / "contact-sheet.png"
    ).stat().st_size > 10_000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run qiuck", "Did you mean 'quick'"),
        ("run smoke --device cuda", "can use 0 CUDA GPUs"),
        ("run smoke --only cuont", "Did you mean 'count'"),
        ("run smoke --data nowhere", "nowhere"),
        ("count fam --shape 16x64", "give 4 sizes"),
        ("report nowhere", "not a run folder"),
        ("data fetch covid19", "Did you mean 'covid20'"),
    ],
)
def test_wrong_usage_gets_one_message_and_leaves_nothing(tmp_path, words, message):
    done = fambench(*words.split(), cwd=tmp_path, status=2, CUDA_VISIBLE_DEVICES="")
    assert message in done.stderr
    assert (len(done.stderr.splitlines()), list(tmp_path.iterdir())) == (1, [])
