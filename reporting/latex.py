"""Tables as LaTeX that pdfLaTeX compiles with booktabs and graphicx alone, whatever text they hold."""

import re
import unicodedata
from collections.abc import Iterator

from faintsight.reporting.document import Table

ROWS_PER_PAGE = 40
WIDE = 50  # characters in a row, above which a table spans both columns of a page
_GREEK = dict(zip("αβγδελμσΔ", "alpha beta gamma delta epsilon lambda mu sigma Delta".split(), strict=True))  # noqa: SIM905
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_SPECIAL = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*-`"},  # They start options, or form ligatures.
    **{letter: f"$\\{name}$" for letter, name in _GREEK.items()},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    '"': r"\texttt{\char34}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "−": "$-$",
    "†": r"$^\dagger$",
    "⁶": "$^6$",
    "₁": "$_1$",
    "₂": "$_2$",
    "–": "--",
}


def _character(character: str) -> str:
    if character in _SPECIAL or " " <= character <= "~":
        return _SPECIAL.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"  # pdfLaTeX would stop at a character that its fonts lack.


def escaped(text: str) -> str:
    """A long word may break anywhere."""
    words = unicodedata.normalize("NFC", text).split()
    joined = " ".join((r"\hspace{0pt}" * (len(word) > 24)).join(map(_character, word)) for word in words)
    return re.sub(r"(?<=\w)\{-\}(?=\w)", "-", joined)


def _cell(text: str, bold: bool, numeric: bool) -> str:
    mean, sign, deviation = text.partition(" ± ") if numeric else (text, "", "")
    written = rf"\textbf{{{escaped(mean)}}}" if bold else escaped(mean)
    return written + (rf"{{\scriptsize$\pm${escaped(deviation)}}}" if sign else "")


def _header(table: Table) -> Iterator[str]:
    if table.groups:
        yield " & ".join(rf"\multicolumn{{{span}}}{{c}}{{{escaped(name)}}}" for name, span in table.groups) + r" \\"
        start = 1
        for name, span in table.groups:
            yield from [rf"\cmidrule(lr){{{start}-{start + span - 1}}}"] * bool(name)
            start += span
    yield " & ".join(map(escaped, table.header)) + r" \\"


def latex(table: Table) -> str:
    """A float, shrunk where it is wider than the text. A long table takes several."""
    labels = len(table.header) if table.labels is None else table.labels
    rows = [
        " & ".join(_cell(text, (row, column) in table.bold, column >= labels) for column, text in enumerate(cells))
        + r" \\"
        for row, cells in enumerate(table.rows)
    ]
    width = sum(2 + max(map(len, column)) for column in zip(table.header, *table.rows, strict=True))
    kind, lines = "table*" if width > WIDE else "table", []
    for start in range(0, len(rows), ROWS_PER_PAGE):
        caption = f"{table.title}, continued." if start else f"{table.title}. {table.note}"
        lines += [
            rf"\begin{{{kind}}}[tp]\centering",
            rf"\caption{{{escaped(caption)}}}",
            r"\smallskip\small\setlength{\tabcolsep}{3pt}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(table.header) - labels)}}}",
            *(r"\toprule", *_header(table), r"\midrule", *rows[start : start + ROWS_PER_PAGE], r"\bottomrule"),
            r"\end{tabular}}",
            rf"\end{{{kind}}}",
        ]
    return "\n".join(lines) + "\n"
