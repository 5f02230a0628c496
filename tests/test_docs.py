"""The manual's examples run, its links resolve, and its API page is complete."""

import inspect
import re
from collections import ChainMap
from dataclasses import fields, is_dataclass
from functools import cached_property
from pathlib import Path

import pytest

import bayesmed as bm
from bayesmed.specification.mechanisms.base import Mechanism

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# These have no leading underscore, but only the package's modules use them.
INTERNAL_MEMBERS = {"Model.spec", "Model.arguments"}

parametrize_pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def find_anchors(page):
    headings = re.findall(r"^#+ (.+)$", read_prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@parametrize_pages
def test_page_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in CODE_BLOCK.finditer(text):
        if block[1] == "python":
            # Padding makes a traceback point at the line in the page.
            source = "\n" * text.count("\n", 0, block.start(2)) + block[2]
            exec(compile(source, str(page), "exec"), namespace)


@parametrize_pages
def test_relative_links_resolve(page):
    broken_links = []
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", read_prose(page))):
        if re.match(r"[a-z]+:", link):
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in find_anchors(target)):
            broken_links.append(link)
    assert not broken_links


def iterate_public_members():
    """Yield each public name, method and property, with its function if it has one."""
    for name in bm.datasets.__all__:
        yield f"datasets.{name}", getattr(bm.datasets, name)
    for name in bm.__all__:
        value = getattr(bm, name)
        yield name, value.__init__ if value is bm.Model else value
        if not inspect.isclass(value):
            continue
        field_names = {field.name for field in fields(value)} if is_dataclass(value) else set()
        if Mechanism in value.__mro__:  # contributing.md documents the protocol
            field_names |= vars(Mechanism).keys()
        bases = [base for base in value.__mro__ if base.__module__.startswith("bayesmed")]
        for member, attribute in ChainMap(*(dict(vars(base)) for base in bases)).items():
            is_function_or_property = inspect.isfunction(attribute) or isinstance(
                attribute, property | cached_property
            )
            if is_function_or_property and not member.startswith("_") and member not in field_names:
                yield f"{name}.{member}", attribute


def test_api_page_lists_all_public_members_and_parameters():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    undocumented = []
    for name, value in iterate_public_members():
        if name in INTERNAL_MEMBERS:
            continue
        entries = re.findall(rf"`(?:bm\.)?{re.escape(name)}\b([^`]*)`", text)
        if not entries:
            undocumented.append(name)
        elif inspect.isfunction(value):
            documented = {"self", *re.findall(r"\w+", " ".join(entries))}
            undocumented += [
                f"{name}({p})" for p in inspect.signature(value).parameters if p not in documented
            ]
    assert not undocumented
