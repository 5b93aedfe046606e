import numpy as np
import pytest

from fambench.report.build import report_files
from tests.made_up import count_cell, run_of, time_cell, train_cells

AWKWARD = ["<b>", "a|b", "a_b%", "=1+1", "$x^2$", "_a_", "[a](b)", "\\input{x}&#~", "</script>*"]


@pytest.fixture(scope="session")
def names():
    return [
        "se",
        "cbam",
        "fam",
        *AWKWARD,
        *(f"block-with-a-long-name (reduction={2**n})" for n in range(8)),
    ]


@pytest.fixture(scope="session")
def crowded(names, tmp_path_factory):
    """The folder of a report on twenty blocks, some with names that are markup somewhere."""
    generator, blocks = np.random.default_rng(0), ["none", *names]
    medians = {name: 100 + 3 * index for index, name in enumerate(blocks)}
    cells = [time_cell(medians, kind=kind) for kind in ("time-network", "time-trained")]
    for index, name in enumerate(blocks):
        dices = generator.normal(0.6, 0.02) + generator.normal(0, 0.01, (3, 8))
        counts = 1000 + 7**index % 1201 * bool(index), 10**6 + index
        cells += [count_cell(name, *counts, kind=f"count-{k}") for k in ("network", "trained")]
        cells += train_cells(
            name, dices, losses=list(generator.uniform(0.8, 1.2) / np.arange(1, 20))
        )
    folder = tmp_path_factory.mktemp("crowded")
    for name, content in report_files(run_of(cells), lambda key: None).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
    return folder
