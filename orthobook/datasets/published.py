"""What dSprites and 3DShapes share: finding the file, downloading it, and indexing its grid."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlsplit

import numpy as np
from numpy.typing import NDArray

from orthobook.datasets.files import DatasetError, cache_folder, fetch, open_array
from orthobook.datasets.grid import FactorGrid, Factors, Observations
from orthobook.datasets.store import ImageStore

Location = str | os.PathLike[str]

_FORMATS = {".npz": "NumPy", ".h5": "HDF5", ".hdf5": "HDF5"}


@dataclass(frozen=True)
class Source:
    """Where a published data set is found, and how its files are laid out."""

    factor_names: Sequence[str]
    folder: str
    #: The first is the one that is downloaded.
    file_names: Sequence[str]
    url: str
    checksum: str
    image_arrays: Sequence[str]
    label_arrays: Sequence[str]
    binary: bool


class PublishedGrid(FactorGrid):
    """A grid that is read from a file in the layout of a published data set, in any order."""

    source: ClassVar[Source]

    def __init__(self, path: Location | None = None, *, cache: Location | None = None) -> None:
        self.path, source = self._find(path), self.source
        try:
            with open_array(self.path, source.label_arrays, row_ndim=1) as labels:
                sizes, self._rows = _index(np.concatenate(list(labels.slabs)), source.factor_names)
            folder = cache_folder(cache)
            self._store = ImageStore(self.path, source.image_arrays, source.binary, folder)
            if self._store.count != len(self._rows):
                raise DatasetError(f"it has {self._store.count} images, {len(self._rows)} labels")
        except DatasetError as error:
            name = type(self).__name__
            raise DatasetError(
                f"can't read {self.path} as {name}: {error}. It is truncated, damaged or another "
                f"file. Check the path, or get a fresh copy with {name}.download()"
            ) from error
        super().__init__(source.factor_names, sizes, self._store.shape)

    @classmethod
    def download(
        cls, root: Location | None = None, *, url: str | None = None, checksum: str | None = None
    ) -> Path:
        """Fetch the official file into its folder under ``root``, and return its path.

        Give that path to the class to open it. A good copy is kept. A bad one is replaced, but
        only by a download that has passed the check.

        Parameters
        ----------
        root
            The default is ``$DISENTANGLEMENT_LIB_DATA``, or else the working folder.
        url
            A mirror's address.
        checksum
            For another file in the same layout: "sha256:…" or "md5:…".
        """
        source = cls.source
        url, folder = url or source.url, _root(root) / source.folder
        names = {_FORMATS[Path(name).suffix]: name for name in source.file_names}
        kind = _FORMATS.get(Path(urlsplit(url).path).suffix.lower(), "")
        path = folder / names.get(kind, source.file_names[0])
        remedy = f"pass a mirror as url=, or put the file in {folder} yourself"
        return fetch(url, checksum or source.checksum, path, remedy, progress=True)

    @classmethod
    def _find(cls, path: Location | None) -> Path:
        root, source = _root(path), cls.source
        folders = root / source.folder, root
        named = [folder / name for folder in folders for name in source.file_names]
        for candidate in [root, *named]:
            if candidate.is_file():
                return candidate
        missing = named[0] if path is None or root.is_dir() else root
        raise FileNotFoundError(
            f"there is no {missing}. Fetch it with {cls.__name__}.download(), give the file's "
            f"path, or set DISENTANGLEMENT_LIB_DATA to the folder that holds {source.folder}/"
        )

    def observe(self, factors: Factors) -> Observations:
        cells = np.ravel_multi_index(tuple(factors.T), self.factors_num_values)
        return self._store.read(self._rows[cells])


def require_size(size: int) -> int:
    """Check the side of an image that is to be drawn at 64 × 64 and then averaged in blocks."""
    if size not in (8, 16, 32, 64):
        raise ValueError(f"size must be 8, 16, 32 or 64, not {size!r}")
    return int(size)


def _root(path: Location | None) -> Path:
    default = os.environ.get("DISENTANGLEMENT_LIB_DATA", ".")
    return Path(default if path is None else path).expanduser()


def _index(labels: NDArray, names: Sequence[str]) -> tuple[list[int], NDArray[np.intp]]:
    """How many values each factor takes, and the file's row for each cell of the grid."""
    # dSprites has a first column for its one colour.
    if labels.ndim == 2 and labels.shape[1] == len(names) + 1 and np.ptp(labels[:, 0]) == 0:
        labels = labels[:, 1:]
    if labels.shape[1:] != (len(names),):
        raise DatasetError(f"its labels have shape {labels.shape}, not (N, {len(names)})")
    classes = [np.unique(column, return_inverse=True)[1] for column in labels.T]
    sizes = [int(column.max()) + 1 for column in classes]
    rows = np.full(len(labels), -1)
    if prod(sizes) == len(labels):
        rows[np.ravel_multi_index(classes, sizes)] = np.arange(len(labels))
    if rows.min() < 0:
        raise DatasetError(f"its {len(labels)} labels don't fill a grid of {sizes} once each")
    return sizes, rows
