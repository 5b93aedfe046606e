"""Bringing stored records up to the current format as they are read. Files are never changed."""

from typing import Any

from fambench.records.lung_ct import lung_scoring, slice_shares
from fambench.records.overlap import Confusion, overlap_shares

Json = dict[str, Any]


def migrated_results(results: Json) -> Json:
    if results["format_version"] > 1:
        return results
    for cell in results["cells"]:
        block, control = cell.pop("block"), cell.pop("control")
        cell["variant"] = block and {"block": block, "control": control}
        cell["outcome"] = cell["outcome"] and migrated_outcome(cell["outcome"], 1)
        if cell["workload"]:
            cell["workload"]["cuda_graph"] = results["suite"]["time"]["cuda_graph"]
        cell["recipe"] = cell["recipe"] and cell["recipe"] | {"compile": False}
    results["suite"]["train"] |= {"compile": False, "budgets": [1]}
    results["suite"]["time"] |= {"processes": 1, "trained": False}
    scoring = results["data"] and lung_scoring(bool(results["data"]["patients"]))
    return results | {"format_version": 2, "scoring": scoring}


def migrated_outcome(outcome: Json, version: int) -> Json:
    if version > 1:
        return outcome
    outcome["absence"] = outcome.pop("hole")
    match result := outcome["result"]:
        case {"kind": "timing"}:
            _name_variants(result)
        case {"kind": "sites"}:
            for group in result["groups"]:
                _name_variants(group)
        case {"kind": "floors"}:
            result["scores"] = {name: _shares(each) for name, each in result["scores"].items()}
            result["fitted"] = {"threshold": result.pop("intensity_threshold")}
        case {"kind": "check"}:
            result["trials"] = result.pop("cases")
            result["problems"] = [{"trial": p.pop("case"), **p} for p in result.pop("findings")]
        case {"kind": "train"}:
            result["recipe"]["compile"] = False
            result["scores"] = result["scores"] and _shares(result["scores"])
    return outcome


def migrated_arrays(arrays: dict[str, Any]) -> dict[str, Any]:
    return {"label" if name == "lesion" else name: array for name, array in arrays.items()}


def _name_variants(group: Json) -> None:
    """Format 1 had only the variants' names."""
    group["absences"] = group.pop("holes")
    group["workload"]["cuda_graph"] = bool(group["timings"] and group["timings"]["cuda_graph"])
    timed = group["timings"]["wall_ms"] if group["timings"] else {}
    group["variants"] = [
        {"block": name.removeprefix("(tuned) "), "backend": "tuned" if "(tuned) " in name else None}
        for name in [*timed, *group["absences"]]
    ]


def _shares(scores: Json) -> Json:
    patients = {int(number): Confusion(**each) for number, each in scores["patients"].items()}
    by_slice = slice_shares(
        sum(each.slices for each in patients.values()),
        scores["lesion_slices"],
        scores["lesion_slice_dice_sum"],
        scores["clean_slices_left_clean"],
    )
    return {"shares": overlap_shares(patients) | by_slice}
