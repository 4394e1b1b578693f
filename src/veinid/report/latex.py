"""A table as LaTeX floats that fit IEEEtran's page. They need the booktabs package and no other.

LaTeX does not run here: widths are estimated with Matplotlib's STIX font, which has the metrics of IEEEtran's Times.
All lengths are in TeX points.
"""

import textwrap
import unicodedata
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from typing import Self

from matplotlib.font_manager import findfont
from PIL import ImageFont

from veinid.report.table import Table

COLUMN_WIDTH, TEXT_WIDTH = 252, 516
FONT_SIZE = 8  # \footnotesize
COLUMN_PADDING = 3.5  # \tabcolsep
WIDTH_TOLERANCE = 1.03  # for kerning, which the estimate omits
MAX_LINES_PER_FLOAT = 50  # of the 74 on a page; the others are for the caption, the header and the note
# The layouts to try, in order: the available width, and the characters at which a label cell wraps.
LAYOUTS = [(COLUMN_WIDTH, 80), (COLUMN_WIDTH, 24), (TEXT_WIDTH, 80), (TEXT_WIDTH, 40), (TEXT_WIDTH, 24)]

GREEK_LETTERS = "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"
MATH_SYMBOLS = {
    "<": "<",
    ">": ">",
    "\N{MINUS SIGN}": "-",
    "±": r"\pm",
    "×": r"\times",
    "≤": r"\leq",
    "≥": r"\geq",
    "′": "'",
    "✓": r"\surd",
    "λ": r"\lambda",  # Unicode spells it "lamda"
    "Λ": r"\Lambda",
} | {
    letter: "\\" + (str.title if letter.isupper() else str.lower)(unicodedata.name(letter).split()[-1])
    for letter in GREEK_LETTERS
}
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"${command}$" for character, command in MATH_SYMBOLS.items()}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "[": "{[}",  # after a row's \\, it would start an optional argument
        "*": "{*}",
        "–": "--",
        "\N{EM SPACE}": r"\quad{}",
        "†": r"\dag{}",
    }
    | dict.fromkeys(map(chr, range(32)), " ")
)

Line = tuple[str, ...]  # one cell for each column


@dataclass(frozen=True)
class Tabular:
    """The cells of a table, with each wrapped cell continued on further lines."""

    header: list[Line]
    rows: list[list[Line]]
    label_count: int

    @classmethod
    def from_table(cls, table: Table, max_label_length: int, wrap_header: bool) -> Self:
        """Wrap the label cells and, with `wrap_header`, each header at the length of its column's longest cell."""
        rows = [
            [
                _wrap(cell, max_label_length, "\N{EM SPACE}") if index < table.labels else [cell]
                for index, cell in enumerate(row)
            ]
            for row in table.rows
        ]
        header = []
        for index, name in enumerate(table.header):
            name = name.replace(" %", "\N{NO-BREAK SPACE}%")
            lines = [*name.split(" "), *(line for row in rows for line in row[index])] if wrap_header else [name]
            header.append(_wrap(name, min(max(map(len, lines)), max_label_length))[::-1])
        header_lines = list(zip_longest(*header, fillvalue=""))[::-1]  # aligned at the bottom
        return cls(header_lines, [list(zip_longest(*row, fillvalue="")) for row in rows], table.labels)

    def estimate_width(self) -> float:
        lines = [*self.header, *(line for row in self.rows for line in row)]
        widths = [max(sum(map(_measure_character, cell)) for cell in column) for column in zip(*lines, strict=True)]
        return WIDTH_TOLERANCE * sum(widths) + 2 * COLUMN_PADDING * (len(widths) - 1)

    def paginate(self) -> list[list[Line]]:
        """Return the body's lines in groups of up to MAX_LINES_PER_FLOAT, without a break inside a row."""
        pages: list[list[Line]] = [[]]
        for row in self.rows:
            if pages[-1] and len(pages[-1]) + len(row) > MAX_LINES_PER_FLOAT:
                pages.append([])
            pages[-1] += row
        return pages


def format_latex(table: Table, source: str) -> str:
    """Return `table` as a float, or as a `table*` if it needs both columns, with `source` in the caption.

    A table that exceeds the page's width or height continues in further floats.
    """
    parts = [(tabular, lines) for tabular in _fit_to_page(table) for lines in tabular.paginate()]
    floats = []
    for index, (tabular, lines) in enumerate(parts):
        width = tabular.estimate_width()
        spans_columns = width > COLUMN_WIDTH
        note_width = f"{min(width, TEXT_WIDTH):.0f}pt" if spans_columns else r"\linewidth"
        environment = "table*" if spans_columns else "table"
        caption = f"{table.title}{' (continued)' if index else ''}. {source}"
        note = table.full_note.replace("`", "") if index == len(parts) - 1 else ""
        alignments = "l" * tabular.label_count + "r" * (len(tabular.header[0]) - tabular.label_count)
        floats += [
            f"% This table {'spans both columns' if spans_columns else 'fits one column'} of IEEEtran.",
            rf"\begin{{{environment}}}[tp]",
            rf"\caption{{{caption.translate(ESCAPES)}}}",
            rf"\label{{tab:{table.name}{f'-{index + 1}' if index else ''}}}",
            rf"\centering\footnotesize\setlength{{\tabcolsep}}{{{COLUMN_PADDING}pt}}",
            rf"\begin{{tabular}}{{@{{}}{alignments}@{{}}}}",
            r"\toprule",
            *map(_format_line, tabular.header),
            r"\midrule",
            *map(_format_line, lines),
            r"\bottomrule",
            r"\end{tabular}",
            *([rf"\par\smallskip\parbox{{{note_width}}}{{\raggedright {note.translate(ESCAPES)}}}"] if note else []),
            rf"\end{{{environment}}}",
        ]
    return "\n".join([*floats, ""])


def _fit_to_page(table: Table) -> list[Tabular]:
    """Return the first layout that fits. If none does, fit each half of the value columns, with the labels in both."""
    for max_width, max_label_length in LAYOUTS:
        for wrap_header in (False, True):
            tabular = Tabular.from_table(table, max_label_length, wrap_header)
            if tabular.estimate_width() <= max_width:
                return [tabular]
    if len(table.header) <= 2:
        return [tabular]
    repeated_count = table.labels if len(table.header) > table.labels + 1 else 1
    repeated, others = table.header[:repeated_count], table.header[repeated_count:]
    halves = others[: len(others) // 2], others[len(others) // 2 :]
    return [tabular for half in halves for tabular in _fit_to_page(table.select_columns([*repeated, *half]))]


def _wrap(text: str, max_length: int, indent: str = "") -> list[str]:
    return textwrap.wrap(text, max(max_length, 1), subsequent_indent=indent, break_on_hyphens=False) or [""]


def _format_line(line: Line) -> str:
    return " & ".join(cell.replace("\N{NO-BREAK SPACE}", " ").translate(ESCAPES) for cell in line) + r" \\"


@cache
def _measure_character(character: str) -> float:
    if character in MATH_SYMBOLS or character in "{}\\":  # these come from Computer Modern, and are up to 0.9 em wide
        return 0.9 * FONT_SIZE
    return _load_font().getlength(character) / 1000 * FONT_SIZE


@cache
def _load_font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(findfont("STIXGeneral"), 1000)
