"""A document as one offline HTML file."""

import re
from base64 import b64encode

from jinja2 import Environment, PackageLoader, StrictUndefined

from fambench.errors import printable
from fambench.report.document import Document

OPTION = re.compile(r"(--[a-z-]+(?: \d+)?)")
TONES = {
    "good": ("better", "faster", "supported", "improved"),
    "bad": ("worse", "slower", "contradicted", "failed", "out of memory", "diverged", "regressed"),
    "warning": ("undertrained", "collapsed", "missing", "head start", "mixed"),
    "quiet": ("unresolved", "no verdict", "not applicable", "ok"),
}


def html(document: Document, pngs: dict[str, bytes]) -> str:
    environment = Environment(
        loader=PackageLoader("fambench.report"),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["split_at_options"] = OPTION.split
    return environment.get_template("report.html.j2").render(
        document=document,
        images={name: b64encode(png).decode() for name, png in pngs.items()},
        tones={word: tone for tone, words in TONES.items() for word in words},
    )
