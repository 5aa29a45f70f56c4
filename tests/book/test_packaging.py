"""The files that list dependencies or versions agree with pyproject.toml."""

import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import orthobook

CONDA_NAMES = {"matplotlib": "matplotlib-base", "torch": "pytorch-cpu"}


@pytest.fixture(scope="module")
def project(root):
    return tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]


def test_dependencies_have_lower_bounds_only(project):
    for requirement in map(Requirement, project["dependencies"]):
        assert [bound.operator for bound in requirement.specifier] == [">="], requirement


def test_every_requirement_is_pinned_to_a_version_that_it_allows(root, project):
    lines = (root / "constraints.txt").read_text("utf-8").splitlines()
    pins = (line.split("==") for line in lines if not line.startswith("#"))
    pinned = {canonicalize_name(name): version for name, version in pins}
    extras = [line for extra in project["optional-dependencies"].values() for line in extra]
    for requirement in map(Requirement, project["dependencies"] + extras):
        assert pinned[canonicalize_name(requirement.name)] in requirement.specifier, requirement


def test_the_lowest_constraints_hold_every_requirement_to_its_bound(root, project):
    printed = subprocess.check_output([sys.executable, root / "tools/lowest.py"], text=True)
    extras = [line for extra in project["optional-dependencies"].values() for line in extra]
    assert printed.split() == [
        f"{requirement.name}=={bound.version}"
        for requirement in map(Requirement, project["dependencies"] + extras)
        for bound in requirement.specifier
        if bound.operator == ">="
    ]


def test_conda_supplies_every_dependency(root, project):
    listed = yaml.safe_load((root / "environment.yml").read_text("utf-8"))["dependencies"]
    listed += listed[-1]["pip"]
    for requirement in map(Requirement, project["dependencies"]):
        name = CONDA_NAMES.get(requirement.name, requirement.name)
        assert f"{name}{requirement.specifier}" in listed


def test_the_citation_names_this_version_and_address(root, project, address):
    citation = yaml.safe_load((root / "CITATION.cff").read_text("utf-8"))
    assert citation["version"] == project["version"] == orthobook.__version__
    assert citation.get("repository-code", "") == project["urls"].get("Repository", "") == address


def test_every_licence_in_the_wheel_is_declared(root, project):
    notices = [path.relative_to(root).as_posix() for path in root.glob("orthobook/**/*.copyright")]
    assert sorted(project["license-files"]) == sorted(["LICENSE", *notices])
    assert len(project["license"].split(" AND ")) == len(project["license-files"])
