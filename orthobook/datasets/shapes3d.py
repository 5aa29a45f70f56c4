"""3DShapes (Burgess and Kim, 2018): a coloured solid in a room, with six factors."""

from orthobook.datasets import room
from orthobook.datasets.grid import FactorGrid, Factors, Observations
from orthobook.datasets.published import PublishedGrid, Source, require_size


class Shapes3D(PublishedGrid):
    """3DShapes: 10 × 10 × 10 hues, 8 scales, 4 shapes, 15 orientations.

    It is read from the official .h5 file, or from the .npz file that disentanglement_lib reads.

    Parameters
    ----------
    path, cache
        As for :class:`DSprites`. The file's own folder is ``3dshapes/``.

    Examples
    --------
    >>> from orthobook.datasets import Shapes3D
    >>> data = Shapes3D.imitation()  # or Shapes3D(), once you have the file
    >>> data.factor_names
    ['floor_hue', 'wall_hue', 'object_hue', 'scale', 'shape', 'orientation']

    References
    ----------
    Burgess and Kim (2018), *3D Shapes dataset*.
    """

    source = Source(
        factor_names=("floor_hue", "wall_hue", "object_hue", "scale", "shape", "orientation"),
        folder="3dshapes",
        file_names=(
            "3dshapes.h5",
            "look-at-object-room_floor-hueXwall-hueXobj-hueXobj-sizeXobj-shapeXview-azi.npz",
        ),
        url="https://storage.googleapis.com/3d-shapes/3dshapes.h5",
        checksum="sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785",
        image_arrays=("images",),
        label_arrays=("labels",),
        binary=False,
    )

    @staticmethod
    def imitation(size: int = 64) -> FactorGrid:
        """A look-alike scene with the same factors, drawn on demand. It is not 3DShapes.

        Parameters
        ----------
        size
            The side of an image: 64, 32, 16 or 8. Smaller images are averages of blocks of pixels.
        """
        return _Shapes3DImitation(size)


class _Shapes3DImitation(FactorGrid):
    def __init__(self, size: int) -> None:
        size = require_size(size)
        super().__init__(Shapes3D.source.factor_names, room.SIZES, (size, size, 3))

    def observe(self, factors: Factors) -> Observations:
        return room.draw_rooms(factors, self.observation_shape[0])
