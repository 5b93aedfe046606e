"""The gate's checks as a table, a job summary and JUnit XML."""

from collections import Counter
from typing import get_args
from xml.etree import ElementTree

from fambench.analysis.regression import Comparison, Status
from fambench.errors import printable
from fambench.report import values as v
from fambench.report.document import Column, Document, Section, Table, Value
from fambench.report.formats.markdown import markdown

OPT_IN = {"time": "time", "peak_bytes": "memory", "dsc": "the score"}


def gate_sentence(checks: list[Comparison]) -> str:
    tally = Counter(check.status for check in checks)
    counts = ", ".join(f"{tally[status]} {status}" for status in get_args(Status) if tally[status])
    outcome = "Failed" if any(check.fails for check in checks) else "Passed"
    hint = " To follow a block across changed options, give it one name= in both runs."
    looked_at = {check.quantity.partition(" ")[0].replace("accuracy", "dsc") for check in checks}
    skipped = ", ".join(name for quantity, name in OPT_IN.items() if quantity not in looked_at)
    sentence = f"{outcome}: {counts}."
    if tally["disturbed"]:
        sentence += (
            f" Other work on the machine kept {tally['disturbed']} of the times from being decided."
            " Measure both runs again on an idle one."
        )
    if skipped:
        sentence += f" Not compared: {skipped}; each needs its tolerance."
    return sentence + hint if tally["missing"] and tally["new"] else sentence


def changes_table(checks: list[Comparison]) -> Table:
    changed = [check for check in checks if check.status != "same"]
    changed.sort(key=lambda check: get_args(Status).index(check.status))
    rows = [
        [v.status(c.status), Value(c.subject), Value(c.quantity), Value(c.detail)] for c in changed
    ]
    return Table(
        "changes",
        "What changed",
        [Column(t, is_text=True) for t in ("Status", "Cell", "Quantity", "Detail")],
        rows,
    )


def gate_markdown(checks: list[Comparison]) -> str:
    section = Section("Changes from the base run").add(changes_table(checks))
    return markdown(
        Document("fambench compare", gate_sentence(checks), [section] if section.parts else [])
    )


def junit_xml(checks: list[Comparison]) -> bytes:
    """A regression is a failure, and a figure that could not be compared is an error."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name="fambench")
    for check in checks:
        subject, detail = printable(check.subject), printable(check.detail)
        case = ElementTree.SubElement(suite, "testcase", classname=subject, name=check.quantity)
        if check.fails:
            tag = "failure" if check.status == "regressed" else "error"
            ElementTree.SubElement(case, tag, type=check.status, message=detail)
    totals = {"tests": "testcase", "failures": "*/failure", "errors": "*/error"}
    for name, path in totals.items():
        root.attrib[name] = suite.attrib[name] = str(len(suite.findall(path)))
    return ElementTree.tostring(root, "utf-8", xml_declaration=True)
