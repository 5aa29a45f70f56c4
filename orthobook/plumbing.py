"""How every part of the package warns, writes a file, and imports late."""

import os
import pkgutil
import secrets
import stat
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from traceback import walk_stack
from typing import BinaryIO

# Pipelines, searches and decorators stand between the caller and us.
_NOT_THE_CALLER = {"orthobook", "sklearn", "joblib", "torch", "contextlib"}


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called the package, however deep inside it this is."""
    level = 1
    for frame, _ in walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in _NOT_THE_CALLER:
            break
        level += 1
    warnings.warn(message, category, stacklevel=level)


def imported_on_use(package: str, **modules: str) -> tuple[Callable, Callable]:
    """``__getattr__`` and ``__dir__`` for a package that takes some names from these modules."""

    def attribute(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return pkgutil.resolve_name(f"orthobook.{modules[name]}:{name}")

    return attribute, lambda: sorted({*vars(sys.modules[package]), *modules})


@contextmanager
def replacing(path: Path, draft_name: str | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` in one step, if the block ends without an error.

    A link is followed, and an earlier file's permissions and owner are kept. A sole writer can
    give a fixed ``draft_name``, so that the next write clears what a killed process left.
    """
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"can't save {path}: the folder {target.parent} doesn't exist")
    earlier = target.stat() if target.exists() else None
    if earlier and not stat.S_ISREG(earlier.st_mode):
        kind = IsADirectoryError if target.is_dir() else OSError
        raise kind(f"can't save {path}: it isn't a file")
    mode = stat.S_IMODE(earlier.st_mode) if earlier else 0o666
    draft = target.with_name(draft_name or f".saving-{secrets.token_hex(8)}")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if earlier and sys.platform != "win32":
                # Only root may give a file away, and some file systems have no permissions.
                for owner in (-1, earlier.st_gid), (earlier.st_uid, -1):
                    with suppress(OSError):
                        os.fchown(file.fileno(), *owner)
                with suppress(OSError):
                    os.fchmod(file.fileno(), mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)
