"""Where a report goes, and in which format."""

import os
import sys
from collections.abc import Iterable
from typing import NamedTuple, Self

import click

from mdpsolve.cli.exits import tell
from mdpsolve.cli.progress import working
from mdpsolve.report.blocks import Page, Picture
from mdpsolve.report.terminal import Screen
from mdpsolve.report.text import plain
from mdpsolve.report.writers import Report, csv_pieces, json_pieces
from mdpsolve.support.errors import InputError
from mdpsolve.support.files import is_device, refuse_input, replacing

_FILE_WIDTH = 120
_NOT_REPORTS = {
    **dict.fromkeys(["png", "svg", "pdf", "jpg", "jpeg"], "to draw a picture, use --plot"),
    **dict.fromkeys(["npz", "umb", "mdp", "pomdp"], "to write the model, run: mdpsolve convert"),
    **dict.fromkeys(["xlsx", "xls", "ods"], "for a spreadsheet, end the name in .csv"),
}


def check_target(path: str | None) -> str | None:
    """Refuse now, rather than after a long solve, a file that must not or cannot be written."""
    if path is None:
        return None
    targets = click.get_current_context().meta.setdefault("targets", [])
    if os.path.realpath(path) in map(os.path.realpath, targets) and not is_device(path):
        raise InputError("two outputs would be written to it", "name another file", path)
    targets.append(path)
    refuse_input(path)
    folder = os.path.dirname(os.path.realpath(path))
    if os.path.isdir(path) or path.endswith(os.sep) or not path:
        raise InputError("cannot write it: it is a folder", "name a file", path)
    if not os.path.isdir(folder):
        raise InputError(f"cannot write it: there is no folder {folder}", "make it first", path)
    if not is_device(path) and not os.access(folder, os.W_OK | os.X_OK):
        raise InputError("cannot write it: its folder is read-only", file=path)
    return path


def recheck_targets() -> None:
    """Loading a spec shows which further files it reads."""
    for path in click.get_current_context().meta.get("targets", ()):
        refuse_input(path)


class Output(NamedTuple):
    format: str
    file: str | None
    everything: bool
    plot: str | None

    @classmethod
    def checked(
        cls, format: str | None, file: str | None, everything: bool, plot: str | None = None
    ) -> Self:
        file = None if file == "-" else file
        if file is not None:
            check_target(file)
            extension = os.path.splitext(file)[1][1:].lower()
            if format is None and extension in _NOT_REPORTS:
                raise InputError("results are written as text", _NOT_REPORTS[extension], file)
            format = format or (extension if extension in ("json", "csv") else None)
        if plot is not None:
            from mdpsolve.report.plots import check_plot

            check_plot(plot)
            check_target(plot)
        return cls(format or "table", file, everything, plot)

    def emit(self, report: Report) -> None:
        if self.format == "table":
            screen = self._screen()
            with working("reporting"):
                blocks = list(report.blocks(screen))
            pieces: Iterable[str] = (f"{line}\n" for line in screen.lines(blocks))
        else:
            pieces = json_pieces(report) if self.format == "json" else csv_pieces(report)
        if self.file:
            with working("writing"), replacing(self.file) as file:
                file.writelines(piece.encode(errors="backslashreplace") for piece in pieces)
        else:
            try:
                # A bar would spoil text on the terminal, or a pager's.
                with working("writing", bar=os.path.isfile("/dev/stdout")):
                    self._print(pieces)
            except BrokenPipeError:
                self._draw(report)  # `| head` cuts the text short, not the plot
                raise
        if self.format == "csv":
            for note in report.document().get("notes", ()):
                tell(f"note: {note}")
        self._draw(report)

    def _draw(self, report: Report) -> None:
        if self.plot:
            from mdpsolve.report.plots import save_plot

            with working("drawing"):
                picture = next(each for each in report.blocks(Page()) if isinstance(each, Picture))
                save_plot(picture.draw, self.plot)

    def _print(self, pieces: Iterable[str]) -> None:
        # Data is always UTF-8, so that it reads back; a table suits the terminal.
        encoding = sys.stdout.encoding if self.format == "table" else "utf-8"
        if self.format == "csv" and sys.stdout.isatty():
            pieces = ("\n".join(map(plain, piece.split("\n"))) for piece in pieces)
        sys.stdout.buffer.writelines(each.encode(encoding, "backslashreplace") for each in pieces)
        sys.stdout.buffer.flush()

    def _screen(self) -> Screen:
        if self.file:
            return Screen(_FILE_WIDTH, everything=True)
        from shutil import get_terminal_size

        styled = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        return Screen(
            width=max(get_terminal_size().columns, 40),
            colour=styled and sys.stdout.isatty(),
            unicode=b"?" not in "→─█".encode(sys.stdout.encoding, "replace"),
            everything=self.everything,
        )
