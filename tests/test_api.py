"""The API reference is the public surface, name for name and argument for argument."""

import inspect
import re
from pathlib import Path

import widemargin


def signatures(module):
    for name in module.__all__:
        if callable(value := getattr(module, name)):
            parameters = [one.replace(annotation=one.empty) for one in inspect.signature(value).parameters.values()]
            yield f"{name}{inspect.Signature(parameters)}"


def test_the_reference_lists_exactly_what_is_public():
    page = (Path(__file__).parents[1] / "docs/api.md").read_text("utf-8")
    listed = "".join(re.findall(r"^```text\n(.*?)^```", page, re.DOTALL | re.MULTILINE)).replace("\n    ", " ")
    modules = (widemargin, widemargin.kernels, widemargin.qp, widemargin.plot)
    assert listed.splitlines() == [line for module in modules for line in signatures(module)]
