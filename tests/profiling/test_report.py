"""What is said of made-up profiles, on a machine of 1 GB and 10^8 operations a millisecond."""

import csv
import io

import pytest

from fambench.analysis.regression import Tolerances, compare
from fambench.profiling.bounds import bound_of, distance, shares_by_bound
from fambench.records.counts import Counted, OpCounts
from fambench.records.profile import REST, Place, Profile, ProfileRow, Saving, Spelling, Wait
from fambench.records.results import Cell, Described, Environment, Outcome, Results
from fambench.records.suite import Suite
from fambench.records.timing import Ceilings, Interval, Workload
from fambench.records.variant import Variant
from fambench.report.build import report_files
from fambench.report.profile_wording import advice_sentences, bound_sentence, time_sentence
from fambench.report.sections.profile import module_table, operator_table

CEILINGS = Ceilings(bytes_per_second=1e12, flops_per_second=1e11)
SHAPE, PLACE = (1, 16, 8, 8), Place(module="pool", line="mine.py:7")


def row(operator="mul", time_ms=1.0, calls=1, **rest):
    return ProfileRow(operator=operator, time_ms=time_ms, calls=calls, **rest)


def profile_of(*rows, **rest):
    time_ms = sum(each.time_ms for each in rows)
    return Profile(shape=SHAPE, time_ms=time_ms, profiled_ms=time_ms, rows=rows, **rest)


def slowly_spelt(after_ms=2.0):
    saved = Interval(value=24 - after_ms, low=23 - after_ms, high=25 - after_ms)
    saving = Saving(before_ms=24, after_ms=after_ms, saved_ms=saved, is_significant=saved.low > 0)
    spelling = Spelling(
        name="pooling", advice="Write amax.", operators=["pool"], places=[PLACE], saving=saving
    )
    rows = row("pool", 22, place=PLACE, operations=1, bytes_moved=10**9), row("mul", 2)
    return profile_of(*rows, spellings=[spelling], edited=saving)


@pytest.mark.parametrize(
    ("work", "factor", "bound"),
    [
        ({"time_ms": 2, "operations": 10**7, "bytes_moved": 10**9}, 2, "memory"),
        ({"time_ms": 9, "operations": 3 * 10**8, "bytes_moved": 10**9}, 3, "arithmetic"),
        ({"time_ms": 9, "operations": 10**7, "bytes_moved": 10**9}, 9, "slow operators"),
        ({"time_ms": 2, "bytes_moved": 10**9}, 2, "memory"),
        ({"time_ms": 9, "bytes_moved": 10**9}, None, "uncounted"),
        ({"time_ms": 0.02, "operations": 0, "bytes_moved": 10**6}, 20, "launches"),
        (
            {"time_ms": 0.02, "operations": 0, "bytes_moved": 10**6, "launches": 1},
            20,
            "slow operators",
        ),
    ],
)
def test_a_rows_distance_and_bound(work, factor, bound):
    found = distance(row(**work), CEILINGS)
    assert (found and found.factor) == (factor and pytest.approx(factor))
    assert bound_of(row(**work), CEILINGS) == bound


def test_an_idle_gpu_is_bound_by_launches():
    busy = row(time_ms=0.2, launches=4, operations=0, bytes_moved=10**8)
    sentence = bound_sentence("fam", profile_of(row(REST, 0.6, 0), busy), CEILINGS)
    assert sentence.startswith("fam is bound by the host's launches: 75% of its time")
    assert "25% in operators near the memory's ceiling" in sentence


def test_in_a_network_only_the_blocks_count_with_their_part_of_the_rest():
    network = row("conv2d", 90, 3, operations=9 * 10**9, bytes_moved=1)
    block = row("mul", 8, 1, place=Place(site="a"), operations=0, bytes_moved=8 * 10**9)
    profile = profile_of(network, block, row(REST, 8, 0))
    assert shares_by_bound(profile, CEILINGS) == {"memory": 0.8, "launches": 0.2}
    assert time_sentence(profile) == "A call takes 106 ms, of which the blocks take 10.0 ms (9.4%)."


def test_uncounted_kernels_are_held_against_the_least_work():
    profile = profile_of(row("kernel", 3), least_work=(10**7, 2 * 10**9))
    assert "bound by memory: a call takes 1.5 times" in bound_sentence("cbam", profile, CEILINGS)


def test_a_wait_is_said_to_have_no_timed_form():
    profile = profile_of(row(), waits=[Wait(cause="item", place=PLACE, waited_ms=1.5)])
    first, second = advice_sentences(profile)
    assert first.startswith("mine.py:7: The host waits 1.50 ms") and "none was timed" in second


def test_shortened_tables_still_sum_to_the_time():
    profile = profile_of(*(row(f"op{n}", n, place=Place(module=f"m{n}")) for n in range(1, 31)))
    for table in operator_table("a", profile, CEILINGS), module_table("a", profile):
        column = [each.title for each in table.columns].index("Time (ms)")
        assert sum(line[column].sort for line in table.rows) == 465
        assert table.rows[-1][0].text == "(18 others)"
        assert {len(line) for line in table.rows} == {len(table.columns)}


def cell(kind, result, block=None, **labels):
    variant, outcome = block and Variant(block=block), Outcome(result=result)
    return Cell(key=f"{kind} {block}", kind=kind, variant=variant, outcome=outcome, **labels)


def run_with(**profiles):
    blocks = ["none", "mine", "other"]
    counts = OpCounts(
        params=9, macs=9, by_operator={}, by_module={}, unknown={}, counted_on="shapes"
    )
    counted, work = Counted(shape=SHAPE, width=1, counts=counts), Workload(shape=SHAPE)
    machine = dict.fromkeys(["processor", "torch", "python", "system"], "Test")
    return Results(
        fambench_version="0",
        command="fambench run",
        suite=Suite(name="made-up", blocks=blocks, networks=["net"]),
        environment=Environment(
            device="cpu", threads=1, tf32=False, cudnn_autotune=False, **machine
        ),
        blocks=[Described(name=name, source=name, options={}) for name in blocks],
        networks=[Described(name="net", source="net", options={})],
        data=None,
        scoring=None,
        splits=[],
        cells=[
            cell("ceilings", CEILINGS),
            *(cell("count-network", counted, name, network="net", shape=SHAPE) for name in blocks),
            *(cell("profile", each, name, workload=work) for name, each in profiles.items()),
        ],
    )


def test_the_report_marks_only_the_block_whose_edit_saved_time():
    files = report_files(run_with(mine=slowly_spelt(), other=slowly_spelt(24)), lambda _: None)
    unfolded = files["report.md"].decode().partition("<details>")[0]
    assert unfolded.count("slow spelling") == 1 and "figures/profile.png" in unfolded
    assert "changed, it takes 2.00 ms in place of 24.0 ms, alone at 1x16x8x8" in unfolded
    assert "24.0 to 2.00" in files["report.md"].decode()

    def table(name, *columns):
        rows = csv.DictReader(io.StringIO(files[name].decode()))
        return [tuple(map(each.get, columns)) for each in rows]

    assert table("leaderboard.csv", "as_written_ms", "respelled_ms", "lines_to_change") == [
        ("24.0", "2.0", "mine.py:7"),
        ("", "", ""),
    ]
    assert table("profile.csv", "advice", "saved_ms") == [("Write amax.", "22.0"), *[("", "")] * 3]


def test_the_gate_does_not_miss_profiles():
    checks = compare(run_with(mine=slowly_spelt()), run_with(), Tolerances())
    assert checks and not any(check.fails for check in checks)
