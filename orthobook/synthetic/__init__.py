"""Ground truth: laws of the factors, and the mixings that hide them. Models never see it."""

from orthobook.synthetic.automorphisms import Twist
from orthobook.synthetic.coordinates import Rotation
from orthobook.synthetic.darmois import Darmois
from orthobook.synthetic.domains import DOMAINS, Disc, Domain, Polygon
from orthobook.synthetic.ellipsoidal import Ellipsoidal
from orthobook.synthetic.embeddings import make_embedding
from orthobook.synthetic.harder import hard_sample
from orthobook.synthetic.latents import DependentLatents, IndependentLatents
from orthobook.synthetic.mixings import Chain, Involute, Mixing, Mobius
from orthobook.synthetic.problems import Problem, make_mixing, make_problem
from orthobook.synthetic.sprites import blurred_sprite, sprite_factors

__all__ = [
    "DOMAINS",
    "Chain",
    "Darmois",
    "DependentLatents",
    "Disc",
    "Domain",
    "Ellipsoidal",
    "IndependentLatents",
    "Involute",
    "Mixing",
    "Mobius",
    "Polygon",
    "Problem",
    "Rotation",
    "Twist",
    "blurred_sprite",
    "hard_sample",
    "make_embedding",
    "make_mixing",
    "make_problem",
    "sprite_factors",
]
