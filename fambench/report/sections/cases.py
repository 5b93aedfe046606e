"""Pictures of slices: the prior's stages, spatial maps and predictions (Figs. 3-6, 10 and 11)."""

from collections.abc import Callable, Mapping, Sequence
from math import ceil

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from fambench.analysis.findings import Findings
from fambench.report.document import Picture
from fambench.report.style import new_figure

Arrays = Mapping[str, np.ndarray]
ReadArrays = Callable[[str], Arrays | None]
HIT, FALSE_POSITIVE, FALSE_NEGATIVE = (0, 158, 115), (230, 159, 0), (86, 180, 233)
MAX_TILE_SIDE, MAPS_IN_A_ROW, MAX_ROWS = 256, 16, 48


def _grey(image: np.ndarray) -> np.ndarray:
    return np.repeat(
        (255 * image if image.dtype == bool else image).astype(np.uint8)[..., None], 3, 2
    )


def _heat(values: np.ndarray) -> np.ndarray:
    return colormaps["magma"](values.astype(float), bytes=True)[..., :3]


def _tinted(
    picture: np.ndarray, mask: np.ndarray, colour: tuple[int, int, int], share: float = 1
) -> np.ndarray:
    return np.where(
        mask[..., None], (1 - share) * picture + share * np.array(colour), picture
    ).astype(np.uint8)


def _mosaic(
    title: str,
    rows: Sequence[tuple[str, Sequence[np.ndarray]]],
    headings: Sequence[str] = (),
    tile_inches: float = 1.3,
) -> Figure:
    """One image for the whole grid, since an axes for each tile is many times slower."""
    height, width = rows[0][1][0].shape[:2]
    shrink = ceil(max(height, width) / MAX_TILE_SIDE)
    height, width = ceil(height / shrink), ceil(width / shrink)
    gap, columns = max(1, width // 32), max(len(tiles) for _, tiles in rows)
    sheet = np.full((len(rows) * (height + gap), columns * (width + gap), 3), 255, np.uint8)
    for row, (_, tiles) in enumerate(rows):
        for column, tile in enumerate(tiles):
            pick = np.ix_(
                np.arange(height) * tile.shape[0] // height,
                np.arange(width) * tile.shape[1] // width,
            )
            top, left = row * (height + gap), column * (width + gap)
            sheet[top : top + height, left : left + width] = tile[pick]
    inches = min(tile_inches, 8 / columns)
    # Placed by hand, since layout engines misjudge an image of fixed aspect with long labels.
    labels_wide = 0.15 + 0.08 * max(len(label) for label, _ in rows)
    wide, high = columns * inches, len(rows) * inches * height / width
    page = max(5, wide + labels_wide + 0.1), high + 0.7
    figure = Figure(page)
    axes = figure.add_axes((labels_wide / page[0], 0.05 / page[1], wide / page[0], high / page[1]))
    axes.imshow(sheet, interpolation="nearest")
    axes.set_yticks(
        [(row + 0.5) * (height + gap) for row in range(len(rows))], [label for label, _ in rows]
    )
    axes.set_xticks([(column + 0.5) * (width + gap) for column in range(len(headings))], headings)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.spines[:].set_visible(False)
    figure.suptitle(title, y=1 - 0.1 / page[1], fontsize=10)
    return figure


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
                _grey(each["image"]),
                _tinted(_grey(each["image"]), each["lung"] > 0, FALSE_NEGATIVE, 0.4),
                _grey(each["bright"] > 0),
                _grey(each["filtered"] > 0),
                _heat(each["prior"]),
                _tinted(_grey(each["image"]), each["lesion"] > 0, HIT, 0.7),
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
    return Picture("prior-stages", caption, _mosaic(title, rows, headings))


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


def _predictions(title: str, trained: dict[tuple[str, str], Arrays]) -> Picture:
    def tile(arrays: Arrays, index: int) -> np.ndarray:
        lesion, predicted = arrays["lesion"][index], arrays["predicted"][index]
        picture = _tinted(_grey(arrays["image"][index]), lesion & predicted, HIT)
        return _tinted(
            _tinted(picture, predicted & ~lesion, FALSE_POSITIVE),
            lesion & ~predicted,
            FALSE_NEGATIVE,
        )

    networks, names = (list(dict.fromkeys(key[part] for key in trained)) for part in (0, 1))
    first = next(iter(trained.values()))
    slices = list(range(len(first["image"])))[: max(1, 12 // len(networks))]
    columns = [(network, index) for index in slices for network in networks]
    blank = np.full_like(_grey(first["image"][0]), 255)
    rows = [("image", [_grey(first["image"][index]) for _, index in columns])]
    rows += [
        (name, [tile(trained[n, name], i) if (n, name) in trained else blank for n, i in columns])
        for name in names[:MAX_ROWS]
    ]
    figure = _mosaic(title, rows, [network for network, _ in columns])
    figure.axes[0].tick_params(axis="x", labelsize=6.5)
    caption = (
        "Predictions of the first seed on test slices: green is found, orange is FP and blue is FN."
    )
    return Picture("predictions", caption, figure)


def _spatial_maps(title: str, trained: dict[tuple[str, str], Arrays]) -> Picture | None:
    def stretched(values: np.ndarray) -> np.ndarray:
        return _heat((values - values.min()) / (np.ptp(values) or 1))

    rows = []
    for (network, name), arrays in trained.items():
        maps = [stretched(arrays[key]) for key in arrays if key.startswith("map/")]
        lesion = _tinted(_grey(arrays["image"][0]), arrays["lesion"][0], HIT, 0.7)
        for first in range(0, len(maps), MAPS_IN_A_ROW):
            label = f"from site {first + 1}" if first else f"{network} {name}"
            rows.append((label, [lesion, *maps[first : first + MAPS_IN_A_ROW]]))
    if not rows:
        return None
    headings = ["Lesion", *map(str, range(1, max(len(tiles) for _, tiles in rows)))]
    caption = (
        "Spatial maps at each site, on one test slice. Each is stretched to its own range, from "
        "dark to bright; a black tile is a constant map."
    )
    if len(rows) > MAX_ROWS:
        caption += f" The first {MAX_ROWS} rows are shown."
    return Picture("spatial-maps", caption, _mosaic(title, rows[:MAX_ROWS], headings))


def case_pictures(findings: Findings, read: ReadArrays) -> list[Picture]:
    if not findings.data:
        return []
    title, examples = str(findings.data_label), read(findings.data.key)
    pictures: list[Picture | None] = []
    if examples:
        pictures += [prior_stages(title, examples, most=3), region_sizes(title, examples)]
    if trained := _trained_arrays(findings, read):
        pictures += [_spatial_maps(title, trained), _predictions(title, trained)]
    return list(filter(None, pictures))
