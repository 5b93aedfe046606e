"""Pictures of the data: its samples, the trained networks' predictions and their spatial maps."""

from collections.abc import Callable, Mapping

import numpy as np

from fambench.analysis.findings import Findings
from fambench.records.data import DataSummary
from fambench.report.document import Column, Picture, Table, Value
from fambench.report.style import new_figure
from fambench.report.tiles import (
    FALSE_NEGATIVE,
    FALSE_POSITIVE,
    HIT,
    coloured,
    heat,
    mosaic,
    rgb,
    tinted,
)

Arrays = Mapping[str, np.ndarray]
ReadArrays = Callable[[str], Arrays | None]
MAPS_IN_A_ROW, MAX_ROWS = 16, 48


def _examples(arrays: Arrays) -> list[dict[str, np.ndarray]]:
    numbers = dict.fromkeys(key.partition("/")[0] for key in arrays)
    return [
        {key.partition("/")[2]: arrays[key] for key in arrays if key.startswith(f"{n}/")}
        for n in numbers
    ]


def prior_stages(title: str, arrays: Arrays, most: int = 6) -> Picture:
    rows = [
        (
            "",
            [
                rgb(each["image"]),
                tinted(rgb(each["image"]), each["lung"] > 0, FALSE_NEGATIVE, 0.4),
                rgb(each["bright"] > 0),
                rgb(each["filtered"] > 0),
                heat(each["prior"]),
                tinted(rgb(each["image"]), each["lesion"] > 0, HIT, 0.7),
            ],
        )
        for each in _examples(arrays)[:most]
    ]
    headings = [
        "Image",
        "Lungs",
        "Above the threshold",
        "After the medians",
        "Prior",
        "Lesion label",
    ]
    caption = (
        "The shape prior's stages. Slices are picked by a hash of their position, among those "
        "with a lesion."
    )
    return Picture("prior-stages", caption, mosaic(title, rows, headings))


def region_sizes(title: str, arrays: Arrays) -> Picture:
    from scipy.ndimage import label

    examples, figure = _examples(arrays), new_figure(9, 2.6)
    axes, powers = figure.subplots(), np.arange(int(np.log2(examples[0]["image"].size)))
    stages = {
        "bright": "Above the threshold",
        "filtered": "After the medians",
        "lesion": "Lesion label",
    }
    for shift, (stage, name) in enumerate(stages.items(), -1):
        areas = [
            np.bincount(label(each[stage], np.ones((3, 3)))[0].ravel())[1:] for each in examples
        ]
        counts = np.bincount(np.log2(np.concatenate(areas)).astype(int), minlength=len(powers))
        colour = ("#999999", "#332288", "#44AA99")[shift + 1]
        axes.bar(powers + 0.28 * shift, counts[: len(powers)], 0.28, label=name, color=colour)
    axes.set_xticks(powers, [f"{2**power:,}" for power in powers], fontsize=7.5)
    axes.set(xlabel="Pixels in a connected region, at least", ylabel="Regions", title=title)
    axes.set_yscale("symlog", linthresh=1, linscale=0.3)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.legend()
    caption = (
        f"Sizes of connected regions in {len(examples)} slices, before and after the median "
        "filters."
    )
    return Picture("region-sizes", caption, figure)


def _trained_arrays(findings: Findings, read: ReadArrays) -> dict[tuple[str, str], Arrays]:
    found = ((key, read(row.cells[0].key)) for key, row in findings.trained.items())
    return {(network, str(variant)): arrays for (network, variant), arrays in found if arrays}


def contact_sheet(data: DataSummary, arrays: Arrays) -> Picture:
    if data.task == "lung-ct":
        return prior_stages(data.name, arrays)
    examples = _examples(arrays)
    rows = [("Image", [rgb(each["image"]) for each in examples])]
    if "prior" in examples[0]:
        rows.append(("Prior", [heat(each["prior"]) for each in examples]))
    names = []
    if data.task == "classification":
        names = [data.class_names[int(each["label"])][:14] for each in examples]
    else:
        rows.append(("Labels", [coloured(each["image"], each["label"]) for each in examples]))
    caption = "Samples of the data, picked by a hash of their position."
    return Picture("samples", caption, mosaic(data.name, rows, names))


def _predictions(title: str, trained: dict[tuple[str, str], Arrays], is_binary: bool) -> Picture:
    def tile(arrays: Arrays, index: int) -> np.ndarray:
        image, true, predicted = (arrays[name][index] for name in ("image", "label", "predicted"))
        if not is_binary:
            return coloured(image, predicted)
        picture = tinted(rgb(image), (true > 0) & (predicted > 0), HIT)
        return tinted(
            tinted(picture, predicted > true, FALSE_POSITIVE), true > predicted, FALSE_NEGATIVE
        )

    networks, names = (list(dict.fromkeys(key[part] for key in trained)) for part in (0, 1))
    first = next(iter(trained.values()))
    samples = list(range(len(first["image"])))[: max(1, 12 // len(networks))]
    columns = [(network, index) for index in samples for network in networks]
    blank = np.full_like(rgb(first["image"][0]), 255)
    rows = [("image", [rgb(first["image"][index]) for _, index in columns])]
    if not is_binary:
        rows.append(
            ("labels", [coloured(first["image"][i], first["label"][i]) for _, i in columns])
        )
    rows += [
        (name, [tile(trained[n, name], i) if (n, name) in trained else blank for n, i in columns])
        for name in names[:MAX_ROWS]
    ]
    figure = mosaic(title, rows, [network for network, _ in columns])
    figure.axes[0].tick_params(axis="x", labelsize=6.5)
    key = (
        "Green is found, orange is a false positive and blue is missed."
        if is_binary
        else "Each class has a colour."
    )
    return Picture(
        "predictions",
        f"Predictions of the first seed on test samples, or on a patch of each. {key}",
        figure,
    )


def _classes(data: DataSummary, trained: dict[tuple[str, str], Arrays]) -> list[Picture | Table]:
    first = next(iter(trained.values()))
    numbers = [str(number) for number in range(1, len(first["image"]) + 1)]
    figure = mosaic(data.name, [("", list(map(rgb, first["image"])))], numbers)
    rows = [[Value("True class"), *(Value(data.class_names[code]) for code in first["label"])]]
    for (network, name), arrays in trained.items():
        pairs = zip(arrays["predicted"], arrays["label"], strict=True)
        found = (
            Value(data.class_names[ours], tone=None if ours == true else "worse")
            for ours, true in pairs
        )
        rows.append([Value(f"{network} {name}"), *found])
    columns = [Column(title, is_text=True) for title in ("Picture", *numbers)]
    table = Table(
        "predicted-classes",
        "Classes that the first seed predicts",
        columns,
        rows,
        ["Wrong ones are marked."],
    )
    return [Picture("predictions", "Test pictures, evenly spaced.", figure), table]


def _spatial_maps(title: str, trained: dict[tuple[str, str], Arrays]) -> Picture | None:
    def stretched(values: np.ndarray) -> np.ndarray:
        return heat((values - values.min()) / (np.ptp(values) or 1))

    rows = []
    for (network, name), arrays in trained.items():
        maps = [stretched(arrays[key]) for key in arrays if key.startswith("map/")]
        lesion = coloured(arrays["image"][0], arrays["label"][0].astype(int))
        for first in range(0, len(maps), MAPS_IN_A_ROW):
            label = f"from site {first + 1}" if first else f"{network} {name}"
            rows.append((label, [lesion, *maps[first : first + MAPS_IN_A_ROW]]))
    if not rows:
        return None
    headings = ["Labels", *map(str, range(1, max(len(tiles) for _, tiles in rows)))]
    caption = (
        "Spatial maps at each site, on one test sample. Each is stretched to its own range, from "
        "dark to bright; a black tile is a constant map."
    )
    if len(rows) > MAX_ROWS:
        caption += f" The first {MAX_ROWS} rows are shown."
    return Picture("spatial-maps", caption, mosaic(title, rows[:MAX_ROWS], headings))


def case_parts(findings: Findings, read: ReadArrays) -> list[Picture | Table]:
    if not (data := findings.data):
        return []
    title, examples = str(findings.data_label), read(data.key)
    parts: list[Picture | Table | None] = []
    if examples and data.task == "lung-ct":
        parts += [prior_stages(title, examples, most=3), region_sizes(title, examples)]
    elif examples:
        parts.append(contact_sheet(data, examples))
    trained = _trained_arrays(findings, read)
    if trained and data.task == "classification":
        parts += _classes(data, trained)
    elif trained:
        parts += [_predictions(title, trained, data.classes == 2), _spatial_maps(title, trained)]
    return list(filter(None, parts))
