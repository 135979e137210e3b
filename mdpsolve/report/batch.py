"""How each file of a batch fared: for people, for programs, and as JUnit XML."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from mdpsolve.report.blocks import BREAK, Blocks, CheckedItem, Checklist, Note, Page, Role
from mdpsolve.report.numbers import seconds_text
from mdpsolve.report.text import counted, plain
from mdpsolve.report.writers import Columns, columns_of
from mdpsolve.studies.batch import FileResult, Verdict

_ROLES = {
    Verdict.PASSED: Role.GOOD,
    Verdict.SOLVED: Role.PLAIN,
    Verdict.NOT_CONVERGED: Role.CAUTION,
}
_JUNIT_TAGS = {Verdict.FAILED: "failure", Verdict.ERROR: "error", Verdict.NOT_CONVERGED: "error"}


class BatchReport(NamedTuple):
    results: Sequence[FileResult]
    seconds: float

    def blocks(self, page: Page) -> Blocks:
        yield Checklist(list(map(_item, self.results)))
        tally = Counter(result.status for result in self.results)
        counts = ", ".join(f"{tally[each]:,} {each}" for each in Verdict if tally[each])
        total = counted(len(self.results), "file")
        yield BREAK
        yield Note(f"{total} in {seconds_text(self.seconds)}: {counts}", Role.STRONG)

    def document(self) -> dict[str, Any]:
        passed = not any(result.status in _JUNIT_TAGS for result in self.results)
        results = [result._asdict() for result in self.results]
        return {"passed": passed, "seconds": self.seconds, "results": results}

    def sheet(self) -> list[Columns]:
        records = [each._asdict() | {"messages": " | ".join(_lines(each))} for each in self.results]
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


def _item(result: FileResult) -> CheckedItem:
    verdict = Note(result.status, _ROLES.get(result.status, Role.BAD))
    details = [counted(result.checks, "check")] * bool(result.checks)
    remark = ", ".join([*details, seconds_text(result.seconds)])
    return CheckedItem(verdict, result.file, remark, _lines(result))


def _lines(result: FileResult) -> list[str]:
    return [plain(line) for message in result.messages for line in message.split("\n")]
