"""Imports run one way through three layers, so that no model can see the ground truth."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "orthobook"
MODULES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))

FOR_ALL = {"arrays", "plumbing"}
FOR_FITTING = {"descent", "neighbours"}
#: Each part of a layer, and the parts that it may import besides those for all.
HELPER = {
    **{part: set() for part in (*FOR_ALL, *FOR_FITTING, "geometry", "datasets", "plots")},
    "synthetic": {"geometry"},
    "metrics": {"geometry"},
    "vae": {"geometry", "descent"},
    "flows": {"geometry", *FOR_FITTING},
}
ESTIMATOR = {
    "charts": set(),
    "diagnostics": set(),
    # It needs the metrics to match two fits' codes with each other.
    "unmixer": {"flows", "charts", "diagnostics", "metrics", *FOR_FITTING},
    "__init__": {"unmixer"},
}
STUDIES = {"studies": {*HELPER, *ESTIMATOR} - {"plots"}, "__main__": {"studies"}}
MAY_IMPORT = HELPER | ESTIMATOR | STUDIES


def test_no_part_may_import_one_that_is_listed_after_it():
    parts = list(MAY_IMPORT)
    for position, part in enumerate(parts):
        assert MAY_IMPORT[part] <= set(parts[:position]), part


def imported_names(module):
    """The parts of each dotted name that a module imports, inside functions too."""
    package = ".".join(["orthobook", *module.parts[:-1]])
    for node in ast.walk(ast.parse((PACKAGE / module).read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from ([*source.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("module", MODULES, ids=str)
def test_module_imports_only_what_its_part_may(module):
    part = module.parts[0].removesuffix(".py")
    names = list(imported_names(module))
    ours = {name[1] for name in names if name[0] == "orthobook" and len(name) > 1}
    assert ours <= MAY_IMPORT[part] | {part, *FOR_ALL, "__version__"}
    assert part == "plots" or "matplotlib" not in {name[0] for name in names}
    # Only plumbing's warnings point at the caller's line.
    source = (PACKAGE / module).read_text("utf-8")
    assert part == "plumbing" or "warnings.warn(" not in source


def test_importing_needs_only_what_colab_ships():
    parts = ", ".join(f"orthobook.{path.parent.name}" for path in PACKAGE.glob("*/__init__.py"))
    script = f"import sys, {parts}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "orthobook.plots" in loaded
    assert not loaded & {"causallearn", "dask", "distributed", "nflows", "normflows", "sphinx"}
    assert "ripser" not in loaded
