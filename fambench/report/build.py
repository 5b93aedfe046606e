"""Every file of a run's report, from its records alone."""

import io
import warnings

from fambench.analysis.findings import Findings
from fambench.analysis.leaderboard import leaderboard
from fambench.analysis.paper.judging import speaks_to_the_paper
from fambench.records.results import Results
from fambench.report import labels
from fambench.report.document import Document, Part, Picture, Section, Table
from fambench.report.exports import all_rows
from fambench.report.formats.csv import csv_text
from fambench.report.formats.html import html
from fambench.report.formats.latex import escaped, latex
from fambench.report.formats.markdown import markdown
from fambench.report.sections import accuracy, counts, paper, paper_audit, summary, times
from fambench.report.sections.answer import answers
from fambench.report.sections.cases import ReadArrays, case_parts
from fambench.report.sections.convergence_chart import convergence_chart
from fambench.report.sections.gain_charts import budget_chart, pareto_chart
from fambench.report.sections.leaderboard import leaderboard_table
from fambench.report.sections.method import gpu_training_table, method_section
from fambench.report.sections.methods_paragraph import methods_paragraph, references
from fambench.report.sections.profile import profile_sections
from fambench.report.style import looks_for, styled

DPI = 150
MAX_LATEX_ROWS = 200  # a float cannot break across pages
MOST_ANSWERS_SHOWN = 8
ELSEWHERE = "Pictures of your data are kept out of this report. They are in cases.html."
PRIVATE = "These are pictures of your data. Check its terms before you share this page."


def report_files(results: Results, read_arrays: ReadArrays) -> dict[str, bytes]:
    """By path within the run folder. Pictures of real data go to cases.html, and nowhere else."""
    findings = Findings(results)
    with styled():
        cases = case_parts(findings, read_arrays)
        is_private = bool(cases and findings.data and not findings.data.synthetic)
        files = document_files(_document(findings, [ELSEWHERE] if is_private else [*cases]))
        if is_private:
            page = Document(
                f"Cases from {findings.data_label}", PRIVATE, [Section("Cases").add(*cases)]
            )
            pngs = {
                each.name: picture_bytes(each, "png") for each in cases if isinstance(each, Picture)
            }
            files["cases.html"] = html(page, pngs).encode()
    texts = {f"{name}.csv": csv_text(rows) for name, rows in all_rows(findings).items() if rows}
    methods = escaped(methods_paragraph(findings))
    for each in references(findings):
        methods = methods.replace(f" ({each.citation})", f"~\\cite{{{each.key}}}")
    texts["tables/methods.tex"] = f"{methods}\n"
    texts["tables/references.bib"] = "".join(f"{each.bibtex}\n" for each in references(findings))
    texts["results.json"] = results.model_dump_json()
    return files | {name: text.encode() for name, text in texts.items()}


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


def _document(findings: Findings, cases: list[Part]) -> Document:
    looks = looks_for(map(str, [*findings.blocks, *findings.gains.variants]))
    board, counted = leaderboard(findings), counts.subjects(findings)
    alone, said = [subject for subject in counted if subject[0] is None], answers(findings, board)
    sections = [
        Section("Is each block worth its cost?").add(
            *said[:MOST_ANSWERS_SHOWN],
            summary.summary_table(findings),
            summary.absences_table(findings),
        ),
        Section("The other blocks", is_folded=True).add(*said[MOST_ANSWERS_SHOWN:]),
        Section("Training").add(
            budget_chart(findings, looks),
            convergence_chart(findings, looks),
            summary.seeds_table(findings),
        ),
        *profile_sections(findings),
        *(_paper_sections(findings) if speaks_to_the_paper(findings) else ()),
        Section("Leaderboard", is_folded=True).add(
            leaderboard_table(findings, board), pareto_chart(findings, board, looks)
        ),
        Section("More on accuracy", is_folded=True).add(
            accuracy.differences_table(findings),
            accuracy.floors_table(findings),
            accuracy.scores_table(findings),
            accuracy.convergence_table(findings),
            accuracy.gates_table(findings),
            gpu_training_table(findings),
            accuracy.empty_priors_table(findings),
        ),
        Section("More on time and memory", is_folded=True).add(
            times.block_time_table(findings),
            times.ceilings_table(findings),
            times.added_time_table(findings),
            times.all_timings_table(findings),
        ),
        Section("More on counts", is_folded=True).add(
            counts.totals_table(findings, alone),
            counts.added_table(findings),
            counts.breakdown_table(alone, "operator"),
            counts.breakdown_table(alone, "module"),
            counts.peers_table(counted),
            counts.sites_table(findings),
        ),
        Section("Pictures of cases", is_folded=True).add(*cases),
        method_section(findings),
    ]
    colours = {name: look.colour for name, look in looks.items()}
    title, shown = f"fambench: {findings.suite.name}", [s for s in sections if s.parts]
    return Document(title, labels.scale_sentence(findings), shown, colours)


def _paper_sections(findings: Findings) -> list[Section]:
    has_table2 = findings.block_counts or findings.block_timing
    return [
        Section("The FAM paper's tables").add(
            paper.paper_introduction(findings),
            paper.table2(findings) if has_table2 else None,
            paper.table3(findings),
        ),
        Section("The FAM paper's claims, and an audit of its counts", is_folded=True).add(
            paper.claims_table(findings),
            paper.printed_table3(findings),
            paper_audit.table2_audit(findings),
            paper_audit.table3_audit(findings),
        ),
    ]
