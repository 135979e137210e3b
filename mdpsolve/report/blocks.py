"""What a report is made of, whichever format shows it.

Blocks hold text as it is, users' names included, with a role where it matters. Escaping, padding,
wrapping and colour belong to a renderer: a `Page` that can lay out each kind of `Block`.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from mdpsolve.report.text import counted

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from mdpsolve.numerics.arrays import Integers
    from mdpsolve.report.plots import Drawing

# A list too long for about one screen is cut to a sample of its first rows.
MAX_ROWS, FIRST_ROWS = 60, 12
# An odd number, so that a middling value has a neutral shade.
SHADES = 7


class Role(Enum):
    PLAIN = auto()
    STRONG = auto()
    FAINT = auto()
    CHOSEN = auto()
    GOOD = auto()
    CAUTION = auto()
    BAD = auto()


class Note(NamedTuple):
    """A paragraph, or a cell that has a role. One with no text shows nothing."""

    text: str
    role: Role = Role.PLAIN

    @classmethod
    def aside(cls, text: str) -> Note:
        return cls(text, Role.FAINT)

    @classmethod
    def caution(cls, text: str) -> Note:
        return cls(text, Role.CAUTION)


class Heading(NamedTuple):
    """The title of a report (level 1), of a part (2), or the one-line label of a block (3)."""

    text: str
    level: int = 2


class Break:
    """The end of a group of blocks that belong together. Several in a row count as one."""


class Facts(NamedTuple):
    """Texts by their labels."""

    facts: Mapping[str, str]


class DataTable(NamedTuple):
    """Columns by their headings. `chosen` says, of some columns, which cells stand out."""

    columns: Mapping[str, Sequence[str | Note]]
    numeric: Collection[str] = ()
    chosen: Mapping[str, Sequence[bool]] = {}


class Cases(NamedTuple):
    """Conditions, each with what to do there. Only the first `shown` are for showing."""

    cases: Sequence[tuple[str, str]]
    shown: int


class CheckedItem(NamedTuple):
    verdict: Note
    name: str
    remark: str
    messages: Sequence[str]


class Checklist(NamedTuple):
    items: Sequence[CheckedItem]


class CrossTable(NamedTuple):
    """A code for each value of two variables, and the `text` of a code. It may be huge."""

    down: str
    rows: Sequence[str]
    across: str
    columns: Sequence[str]
    codes: Integers
    text: Callable[[int], str]

    def transposed(self) -> CrossTable:
        return CrossTable(self.across, self.columns, self.down, self.rows, self.codes.T, self.text)


class Tile(NamedTuple):
    """A state of a grid. `q` is empty, or the Q-values of up, right, down and left."""

    value: str
    label: str
    arrows: str
    q: Sequence[Note] = ()


class GridMap(NamedTuple):
    """A tile for each state, made on demand to any number of digits up to `digits`.

    `state` is that of each cell, or negative where the cell has only its `symbol`. `shades` gives
    each state's place from the worst value to the best, below `SHADES`.
    """

    state: Integers
    symbol: NDArray[Any]
    tiles: Callable[[int], list[Tile]]
    digits: int
    shades: Callable[[], list[int]] | None


class ArrowMap(NamedTuple):
    """A grid too large for tiles: one character for each state."""

    state: Integers
    arrows: Callable[[], str]
    shades: Callable[[], list[int]]


class Picture(NamedTuple):
    """A plot, drawn only if it is wanted."""

    draw: Drawing


class Verbatim(NamedTuple):
    """Lines in another program's format."""

    lines: Iterable[str]


Block = (
    Heading
    | Note
    | Break
    | Facts
    | DataTable
    | Cases
    | Checklist
    | CrossTable
    | GridMap
    | ArrowMap
    | Picture
    | Verbatim
)
Blocks = Iterator[Block]
BREAK = Break()


class Page:
    """What a report may ask of its renderer, so as to make only what will be shown."""

    # Whether no list is cut short.
    everything: bool = False

    @property
    def max_columns(self) -> int:
        """How many columns of numbers are worth trying: by default, what print can hold."""
        return 20

    def fits(self, block: Note | DataTable | GridMap) -> bool:
        """Whether there is room for this. If not, the report has a more compact form."""
        return not isinstance(block, GridMap) or max(block.state.shape) <= MAX_ROWS

    @property
    def arrow(self) -> str:
        """What stands between a thing and the one that it leads to."""
        return "→"

    def glyphs(self, symbols: str) -> str:
        """These arrows or dots, or what stands in for them."""
        return symbols

    def shown(self, count: int) -> int:
        """How many of these rows to show."""
        return count if self.everything or count <= MAX_ROWS else FIRST_ROWS

    def rest(self, count: int, noun: str) -> Iterator[Note]:
        """Say how to get the rows that were left out, if any were."""
        if left := count - self.shown(count):
            more = counted(left, f"more {noun}")
            yield Note.aside(f"... {more}: --all prints them, and -o FILE.csv saves them")

    def sample(self, table: DataTable, count: int, noun: str) -> list[Block]:
        """A table of the rows `shown` out of `count`, as a group of its own."""
        return [table, *self.rest(count, noun), BREAK]
