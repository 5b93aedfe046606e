"""Every file of a run's report, from its records alone."""

import io
import warnings

from fambench.analysis.findings import Findings
from fambench.analysis.leaderboard import Leaderboard, leaderboard
from fambench.analysis.paper.judging import standard
from fambench.records.results import Results
from fambench.report import labels
from fambench.report.document import Document, Picture, Section, Table
from fambench.report.exports import all_rows
from fambench.report.formats.csv import csv_text
from fambench.report.formats.html import html
from fambench.report.formats.latex import latex
from fambench.report.formats.markdown import markdown
from fambench.report.sections import accuracy as training_tables
from fambench.report.sections import answer as summary_tables
from fambench.report.sections import counts as count_tables
from fambench.report.sections import paper as paper_tables
from fambench.report.sections import times as time_tables
from fambench.report.sections.cases import ReadArrays, case_pictures
from fambench.report.sections.charts import Looks, convergence_chart, pareto_chart
from fambench.report.sections.method import method_section
from fambench.report.style import looks_for, styled

DPI = 150
MAX_LATEX_ROWS = 200  # a float cannot break across pages


def report_files(results: Results, read_arrays: ReadArrays) -> dict[str, bytes]:
    """By path within the run folder. Pictures of real CT go to cases.html, and nowhere else."""
    findings = Findings(results)
    rows = all_rows(findings)
    with styled():
        cases = case_pictures(findings, read_arrays)
        is_real = bool(findings.data and not findings.data.synthetic)
        document = _document(findings, [] if is_real else cases, is_real and bool(cases))
        files = document_files(document)
        if is_real and cases:
            warning = "These are pictures of real patients. Check the data's terms before sharing."
            page = Document(
                f"Cases from {findings.data_label}", warning, [Section("Cases").add(*cases)]
            )
            files["cases.html"] = html(
                page, {p.name: picture_bytes(p, "png") for p in cases}
            ).encode()
    files |= {f"{name}.csv": csv_text(table).encode() for name, table in rows.items() if table}
    return files | {"results.json": results.model_dump_json().encode()}


def document_files(document: Document) -> dict[str, bytes]:
    files, pngs = {}, {}
    for part in document.parts:
        if isinstance(part, Picture):
            pngs[part.name] = files[f"figures/{part.name}.png"] = picture_bytes(part, "png")
            files[f"figures/{part.name}.pdf"] = picture_bytes(part, "pdf")
        elif isinstance(part, Table) and len(part.rows) <= MAX_LATEX_ROWS:
            files[f"tables/{part.name}.tex"] = latex(part).encode()
    return files | {
        "report.html": html(document, pngs).encode(),
        "report.md": markdown(document).encode(),
    }


def picture_bytes(picture: Picture, kind: str) -> bytes:
    content = io.BytesIO()
    undated = {"CreationDate": None} if kind == "pdf" else {}  # so that a rebuild changes no file
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        picture.figure.savefig(content, format=kind, dpi=DPI, metadata=undated)
    picture.figure.set_layout_engine(None)  # laid out now; the next format need not repeat it
    return content.getvalue()


def _document(findings: Findings, cases: list[Picture], has_cases_page: bool) -> Document:
    looks, board = (
        looks_for(map(str, [*findings.blocks, *findings.trained_variants])),
        leaderboard(findings),
    )
    counted = count_tables.subjects(findings)
    alone = [subject for subject in counted if subject[0] is None]
    has_table2 = findings.block_counts or findings.block_timing
    sections = [
        _answer(findings, board, looks),
        Section("The paper's claims").add(
            paper_tables.claims_table(findings) if standard(findings, "fam").block else None
        ),
        Section("Tables 2 and 3").add(
            paper_tables.table2(findings) if has_table2 else None,
            count_tables.totals_table(findings, alone),
            paper_tables.table3(findings),
            training_tables.floors_table(findings),
        ),
        Section("Accuracy").add(
            training_tables.differences_table(findings),
            training_tables.scores_table(findings),
            training_tables.convergence_table(findings),
            training_tables.gates_table(findings),
            training_tables.empty_priors_table(findings),
        ),
        Section("Time and memory").add(
            time_tables.block_time_table(findings),
            time_tables.ceilings_table(findings),
            time_tables.added_time_table(findings),
            time_tables.all_timings_table(findings),
        ),
        Section("Counts").add(
            count_tables.added_table(findings),
            count_tables.breakdown_table(alone, "operator"),
            count_tables.breakdown_table(alone, "module"),
            count_tables.peers_table(counted),
            count_tables.sites_table(findings),
        ),
        Section("Audit of the paper").add(
            paper_tables.table2_audit(findings), paper_tables.table3_audit(findings)
        ),
        Section("Figures").add(
            convergence_chart(findings, looks),
            *cases,
            "Pictures of real cases are kept out of this report, in cases.html."
            if has_cases_page
            else None,
        ),
        method_section(findings),
    ]
    colours = {name: look.colour for name, look in looks.items()}
    title = f"fambench: {findings.suite.name}"
    return Document(
        title, labels.scale_sentence(findings), [s for s in sections if s.parts], colours
    )


def _answer(findings: Findings, board: Leaderboard, looks: Looks) -> Section:
    return Section("Is each block worth its cost?").add(
        labels.answer_sentence(findings, board),
        summary_tables.leaderboard_table(findings, board),
        summary_tables.absences_table(findings),
        pareto_chart(findings, board, looks),
    )
