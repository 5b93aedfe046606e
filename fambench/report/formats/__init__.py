"""A document as HTML, Markdown, LaTeX or terminal text. Users' text stays text."""
