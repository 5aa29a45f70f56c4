"""dSprites (Matthey et al., 2017): a white shape on black, with five factors."""

from orthobook.datasets import sprites
from orthobook.datasets.grid import FactorGrid, Factors, Observations
from orthobook.datasets.published import PublishedGrid, Source, require_size

_STEM = "dsprites_ndarray_co1sh3sc6or40x32y32_64x64"


class DSprites(PublishedGrid):
    """dSprites, from its .npz or .hdf5 file: 3 shapes, 6 scales, 40 angles, 32 × 32 places.

    Parameters
    ----------
    path
        The file, or a folder that holds it under its official name, perhaps in ``dsprites/``. The
        default is ``$DISENTANGLEMENT_LIB_DATA``, or else the working folder. Any complete grid of
        factors in the same layout will do. Nothing is downloaded: see ``download``.
    cache
        The folder into which the first use writes a copy for fast reads. The default is
        ``$ORTHOBOOK_CACHE``, or else the user's cache folder.

    Examples
    --------
    >>> from orthobook.datasets import DSprites
    >>> data = DSprites.rendered()  # or DSprites(), once you have the file
    >>> factors, images = data.sample(16, random_state=0)
    >>> factors.shape, images.shape
    ((16, 5), (16, 64, 64, 1))

    References
    ----------
    Matthey et al. (2017), *dSprites: disentanglement testing sprites dataset*.
    """

    source = Source(
        factor_names=("shape", "scale", "orientation", "x", "y"),
        folder="dsprites",
        file_names=(f"{_STEM}.npz", f"{_STEM}.hdf5"),
        url=f"https://raw.githubusercontent.com/deepmind/dsprites-dataset/master/{_STEM}.npz",
        checksum="md5:7da33b31b13a06f4b04a70402ce90c2e",
        image_arrays=("imgs",),
        label_arrays=("latents_classes", "latents/classes"),
        binary=True,
    )

    @staticmethod
    def rendered(size: int = 64) -> "DSprites":
        """The whole set, drawn on demand with no file.

        Parameters
        ----------
        size
            The side of an image: 64, 32, 16 or 8. Smaller images are averages of blocks of pixels.
        """
        return _RenderedDSprites(size)


class _RenderedDSprites(DSprites):
    def __init__(self, size: int) -> None:
        size = require_size(size)
        FactorGrid.__init__(self, self.source.factor_names, sprites.SIZES, (size, size, 1))

    def observe(self, factors: Factors) -> Observations:
        return sprites.draw_sprites(factors, self.observation_shape[0])
