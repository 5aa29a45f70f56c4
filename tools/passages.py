"""The words that differ between a book with an address and one without."""

import re

from address import Address

# Optional dependencies that a chapter may import, and the extra that installs each.
EXTRAS = {"causallearn": "causal"}
_COLAB = "The rocket button at the top of a chapter opens it on Colab."
_SMALL_TORCH = (
    "\nOn Linux this brings torch's GPU libraries too, which take several GB. The book needs\n"
    "none of them. For the small CPU build, first run\n"
    "`pip install torch --index-url https://download.pytorch.org/whl/cpu`.\n"
)
_OPENING, _CLOSING = "<!-- address: ", "<!-- /address -->"


def _requirement(address: Address | None, extras: list[str]) -> str:
    """What to give ``pip install``, quoted if a shell needs that."""
    if not extras:
        return address.requirement if address else "."
    listed = f"[{','.join(extras)}]"
    return f'"orthobook{listed} @ {address.requirement}"' if address else f'".{listed}"'


def first_cell(address: Address | None, modules: list[str]) -> str:
    """Code that installs the package, or says how to. ``modules`` are keys of ``EXTRAS``."""
    wanted = _requirement(address, [EXTRAS[module] for module in modules])
    missing = {
        name: f'importlib.util.find_spec("{name}") is None' for name in ["orthobook", *modules]
    }
    if address:
        either = "\n    or ".join(missing.values())
        test = f"if (\n    {either}\n):" if modules else f"if {either}:"
        quoted = wanted if modules else f'"{wanted}"'
        return (
            "# Install the book's package where it is missing, as on Colab.\n"
            f"import importlib.util\n\n{test}\n    %pip install --quiet {quoted}"
        )
    needs = {"orthobook": "the package first"}
    needs |= {module: f"the {EXTRAS[module]} extra" for module in modules}
    return (
        "# This chapter needs the book's package. In the top folder of your clone, run\n"
        f"#     pip install {wanted}\n"
        "import importlib.util\n"
    ) + "".join(
        f'\nif {missing[name]}:\n    raise ImportError("Install {need}: see the top of this cell.")'
        for name, need in needs.items()
    )


def fill_passages(markdown: str, address: Address | None) -> str:
    """Write what lies between each ``<!-- address: NAME -->`` and ``<!-- /address -->``."""
    # No comment in a command: it is copied too, and some shells hand it to pip.
    where = "" if address else "\nRun that in the top folder of a clone of the book.\n"
    install = "```bash\npip install {}\n```\n" + where
    passages = {
        "install": install.format(_requirement(address, [])) + _SMALL_TORCH,
        **{extra: install.format(_requirement(address, [extra])) for extra in EXTRAS.values()},
        "colab": f"{_COLAB}\n" if address else "",
        "site": f"[Read it online]({address.site}/). {_COLAB}\n" if address else "",
    }
    # A passage holds no marker, so a forgotten end can't swallow the text up to the next one.
    marked = rf"(?m)^{_OPENING}({'|'.join(passages)}) -->\n(?:(?!.*{_OPENING}).*\n)*?{_CLOSING}"
    filled, count = re.subn(
        marked, lambda found: f"{_OPENING}{found[1]} -->\n{passages[found[1]]}{_CLOSING}", markdown
    )
    if not count == markdown.count(_OPENING) == markdown.count(_CLOSING):
        raise ValueError(
            f"a passage needs the lines '{_OPENING}NAME -->' and '{_CLOSING}', unindented, "
            f"with NAME one of {', '.join(passages)}"
        )
    return filled


def fill_project(pyproject: str, address: Address | None) -> str:
    """Give pyproject.toml the address, or none."""
    urls = f'Documentation = "{address.site}/"\nRepository = "{address.url}"\n' if address else ""
    bare = re.sub(r"(?m)^(Documentation|Repository) = .*\n", "", pyproject)
    return bare.replace("[project.urls]\n", f"[project.urls]\n{urls}")


def fill_citation(citation: str, address: Address | None) -> str:
    """Give CITATION.cff the address, or none."""
    urls = f"repository-code: {address.url}\nurl: {address.site}/\n" if address else ""
    bare = re.sub(r"(?m)^(repository-code|url): .*\n", "", citation)
    return bare.replace("\nreferences:\n", f"\n{urls}references:\n")
