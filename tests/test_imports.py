"""Imports run one way, so that no model can see the ground truth."""

import ast
import importlib.util
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "orthobook"
MODULES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))

FOR_ALL = ("arrays", "plumbing")
ON_GEOMETRY = ("synthetic", "metrics", "flows", "charts", "diagnostics", "vae")
FOR_FITTING = ("descent", "neighbours")
MAY_IMPORT = {
    **{part: set() for part in FOR_ALL},
    "geometry": set(),
    "datasets": set(),
    "plots": set(),
    **{part: set() for part in FOR_FITTING},
    **{part: {"geometry"} for part in ("synthetic", "metrics")},
    "vae": {"geometry", "descent"},
    # These two offer a half of the estimator each, and import it only when it is asked for.
    "charts": {"unmixer"},
    "flows": {"geometry", "unmixer", *FOR_FITTING},
    "diagnostics": set(),
    # It matches two fits' codes with each other.
    "unmixer": {"flows", "charts", "diagnostics", "metrics", *FOR_FITTING},
    "studies": {"geometry", "datasets", "unmixer", "OrthogonalUnmixer", *ON_GEOMETRY, *FOR_FITTING},
    "__init__": {"unmixer"},
    "__main__": {"studies"},
}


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
