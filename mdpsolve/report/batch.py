"""How each file of a batch fared: for people, for programs, and as JUnit XML."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mdpsolve.report.numbers import seconds_text
from mdpsolve.report.text import BOLD, DIM, GREEN, RED, YELLOW, Screen, counted, fitted, plain
from mdpsolve.report.writers import Columns, columns_of
from mdpsolve.studies.batch import FileResult, Verdict

_STYLES = {Verdict.PASSED: GREEN, Verdict.SOLVED: "", Verdict.NOT_CONVERGED: YELLOW}
_JUNIT_TAGS = {Verdict.FAILED: "failure", Verdict.ERROR: "error", Verdict.NOT_CONVERGED: "error"}


class BatchReport(NamedTuple):
    results: Sequence[FileResult]
    seconds: float

    def table(self, screen: Screen) -> Iterator[str]:
        width = max((len(result.status) for result in self.results), default=0)
        for result in self.results:
            status = screen.paint(result.status, _STYLES.get(result.status, RED))
            details = [counted(result.checks, "check")] * bool(result.checks)
            detail = screen.paint(f"({', '.join([*details, seconds_text(result.seconds)])})", DIM)
            yield f"{fitted(status, width, '<')}  {plain(result.file)} {detail}"
            for line in _lines(result):
                yield " " * (width + 4) + line
        tally = Counter(result.status for result in self.results)
        counts = ", ".join(f"{tally[each]:,} {each}" for each in Verdict if tally[each])
        total = counted(len(self.results), "file")
        yield ""
        yield from screen.say(f"{total} in {seconds_text(self.seconds)}: {counts}", BOLD)

    def document(self) -> dict[str, Any]:
        passed = not any(result.status in _JUNIT_TAGS for result in self.results)
        results = [result._asdict() for result in self.results]
        return {"passed": passed, "seconds": self.seconds, "results": results}

    def sheet(self) -> list[Columns]:
        records = [
            {**each._asdict(), "messages": " | ".join(_lines(each))} for each in self.results
        ]
        return [columns_of(records)]

    def junit(self) -> bytes:
        from xml.etree.ElementTree import Element, SubElement, indent, tostring

        tags = Counter(_JUNIT_TAGS.get(result.status) for result in self.results)
        totals = {
            "name": "mdpsolve",
            "tests": str(len(self.results)),
            "failures": str(tags["failure"]),
            "errors": str(tags["error"]),
            "time": f"{self.seconds:.3f}",
        }
        root = Element("testsuites", totals)
        suite = SubElement(root, "testsuite", totals, skipped="0")
        for result in self.results:
            # `plain` also spells out the characters that XML cannot hold.
            name, time = plain(result.file), f"{result.seconds:.3f}"
            case = SubElement(suite, "testcase", classname="mdpsolve", name=name, time=time)
            if tag := _JUNIT_TAGS.get(result.status):
                lines = _lines(result) or [result.status]
                SubElement(case, tag, type=result.status, message=lines[0]).text = "\n".join(lines)
        indent(root)
        return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _lines(result: FileResult) -> list[str]:
    return [plain(line) for message in result.messages for line in message.split("\n")]
