"""An agent's Markdown as lines of styled text."""

from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from teamster.cli.terminal import literal, plain

# rich draws neither HTML nor link definitions, so `List<int>` would vanish. With these off they stay text.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")
# Only the terminal's own 16 colours, which suit its background.
_THEME = Theme(
    {
        "markdown.code": "cyan",
        "markdown.block_quote": "dim italic",
        "markdown.list": "none",
        "markdown.hr": "dim",
        "markdown.link": "underline",
        "markdown.link_url": "dim",
        "markdown.table.border": "dim",
        "markdown.table.header": "bold",
        **{f"markdown.h{level}": "bold magenta" if level < 3 else "bold" for level in range(1, 7)},
    }
)


class _Heading(markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True, padding=(0, 0, 0, 2))


class _Item(markdown.ListItem):
    def render_bullet(self, console: Console, options: ConsoleOptions) -> RenderResult:
        return self._marked(console, options, "• ")

    def render_number(self, console: Console, options: ConsoleOptions, number: int, last_number: int) -> RenderResult:
        return self._marked(console, options, f"{number}. ")

    def _marked(self, console: Console, options: ConsoleOptions, mark: str) -> RenderResult:
        inner = options.update(width=max(options.max_width - len(mark), 1))
        for row, line in enumerate(console.render_lines(self.elements, inner)):
            yield Segment(" " * len(mark) if row else mark, Style(dim=True))
            yield from line
            yield Segment.line()


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            for column in table.columns:
                column.overflow = "fold"  # rich would cut a long word, such as a path
            yield table


class _Block(markdown.Markdown):
    elements: ClassVar = {
        **markdown.Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "list_item_open": _Item,
        "table_open": _Table,
    }

    def __init__(self, tokens: list[Token]) -> None:
        super().__init__("", hyperlinks=False)  # a link shows where it leads
        self.parsed = tokens
        for token in (child for each in tokens for child in each.children or ()):
            if token.type == "softbreak":  # agents mean their line breaks
                token.type = "hardbreak"


def render(text: str, width: int) -> list[Text]:
    """The text as styled lines. Each block is drawn alone, so the result does not depend on how the text was split."""
    console = Console(width=width, theme=_THEME, markup=False, emoji=False, highlight=False)
    lines: list[Text] = []
    for tokens in _blocks(plain(text)):
        drawn = [_line(segments) for segments in console.render_lines(_Block(tokens), pad=False)]
        if filled := [row for row, line in enumerate(drawn) if line]:
            lines += [Text(), *drawn[filled[0] : filled[-1] + 1]]
    return lines[1:]


def split_settled(text: str) -> tuple[str, str]:
    """Splits the text into the blocks that further text cannot change, and the rest."""
    lines = text.split("\n")
    match _blocks("\n".join(lines[:-1])):
        case [_, *_, [Token(map=[start, _]), *_]]:
            return "\n".join([*lines[:start], ""]), "\n".join(lines[start:])
    return "", text


def _blocks(text: str) -> list[list[Token]]:
    blocks: list[list[Token]] = []
    for token in _PARSER.parse(text):
        if token.level == 0 and token.nesting >= 0:
            blocks.append([])
        blocks[-1].append(token)
    return blocks


def _line(segments: list[Segment]) -> Text:
    line = Text()
    for segment in segments:
        # Escaped again, since an entity such as `&#x202E;` has only now become a character.
        line.append(literal(segment.text).plain, segment.style)
    line.rstrip()
    return line
