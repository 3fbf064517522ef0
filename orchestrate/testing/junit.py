"""Results as the JUnit XML that CI servers read."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby

from lxml import etree

from orchestrate.testing.running import ScenarioResult

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def junit_xml(results: Sequence[ScenarioResult]) -> bytes:
    root = etree.Element("testsuites", _totals(results))
    for file, grouped in groupby(results, key=lambda result: _legal(result.file)):
        tests = list(grouped)
        suite = etree.SubElement(root, "testsuite", _totals(tests), name=file)
        for test in tests:
            case = etree.SubElement(suite, "testcase", classname=file, name=_legal(test.name))
            case.set("time", f"{test.seconds:.3f}")
            if text := _legal("\n".join(test.failures)):
                etree.SubElement(case, "failure", message=text.partition("\n")[0]).text = text
    return etree.tostring(root, encoding="utf-8", xml_declaration=True, pretty_print=True)


def _totals(results: Sequence[ScenarioResult]) -> dict[str, str]:
    return {
        "tests": str(len(results)),
        "failures": str(sum(bool(result.failures) for result in results)),
        "errors": "0",
        "time": f"{sum(result.seconds for result in results):.3f}",
    }


def _legal(text: str) -> str:
    return _NOT_IN_XML.sub(lambda found: ascii(found[0])[1:-1], text)
