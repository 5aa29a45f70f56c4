"""Every example in the package runs, and every public function names its arguments."""

import code
import doctest
import importlib
import inspect
import pkgutil
import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import torch
import yaml

import orthobook

NAMES = [module.name for module in pkgutil.walk_packages(orthobook.__path__, "orthobook.")]
MODULES = [orthobook, *(importlib.import_module(n) for n in NAMES if n != "orthobook.__main__")]
EXAMPLES = {
    test.name: test
    for module in MODULES
    # With no globals, as when a reader pastes it.
    for test in doctest.DocTestFinder().find(module, globs={})
    if test.examples
}
FUNCTIONS = {
    f"{module.__name__}.{name}": member
    for module in MODULES
    for name in getattr(module, "__all__", [])
    if inspect.isfunction(member := getattr(module, name))
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    report = []
    with plt.rc_context():
        runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE)
        result = runner.run(EXAMPLES[name], out=report.append)
    plt.close("all")
    assert not result.failed, "".join(report)


@pytest.fixture(scope="module")
def prompt():
    book = yaml.safe_load((Path(__file__).parents[1] / "_config.yml").read_text("utf-8"))
    assert book["sphinx"]["config"]["copybutton_prompt_is_regexp"]
    return book["sphinx"]["config"]["copybutton_prompt_text"]


def copied_lines(name, prompt):
    (block,) = re.findall(r"(?m)^ *>>> .*(?:\n *\S.*)*", EXAMPLES[name].docstring)
    return re.findall(f"(?m)^(?:{prompt})(.*)", textwrap.dedent(block))


@pytest.mark.parametrize("name", EXAMPLES)
def test_one_click_copies_the_examples_code_and_nothing_else(name, prompt):
    examples = EXAMPLES[name].examples
    source = "".join(example.source for example in examples)
    assert [line for line in copied_lines(name, prompt) if line] == source.splitlines()
    assert not any(example.exc_msg for example in examples)


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_plain_prompt_reads_the_copied_example(name, prompt):
    console = code.InteractiveConsole()
    console.runcode = lambda statement: None
    console.showsyntaxerror = lambda *_, **__: pytest.fail("end each block with a bare ...")
    for line in copied_lines(name, prompt):
        console.push(line)
    assert not console.push("")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_public_function_names_its_arguments(name):
    words = set(re.findall(r"\w+", (FUNCTIONS[name].__doc__ or "").partition(">>>")[0]))
    assert set(inspect.signature(FUNCTIONS[name]).parameters) <= words
