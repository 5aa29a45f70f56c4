"""The numbers that decide a fit.

All were tuned on seeds from 1000 up, which no study reports, and none on the faces. Each group
names its tables.
"""

from orthobook.flows.recipes import Recipe

# Clean: on the test problems, rounded, clipped and with placeholders.
MOST_ROWS = 50_000
REPEATS = 4  # a placeholder is this many times as common as the values around it
FAR = 10  # or lies this many times as far out as the others reach
ISOLATED, MOST_ISOLATED = 2.5, 0.05
MOST_AXES = 64

# Survey: on the tables of `counts`, `dimensions` and `real`.
SURVEYED, SURVEYED_IF_SQUARE = 10_000, 3000  # rows
NEIGHBOURS, ONE_SIDED, DECAY = 12, 0.05, 1.0  # links; weight if one end chose it; fall with length
# A graph less even than this is widened, unless one code leaves less than that unexplained.
EVEN, ON_A_CURVE, WIDE = 0.15, 0.25, 1 / 8
EIGENFUNCTIONS = 64
AROUND = 30  # neighbours in the codes
# The charge on change along earlier codes, and three numbers that spread a new one out.
RIGHT_ANGLES, SMOOTHING, SPREADINGS, RANKED = 5.0, 3.0, 10, 0.25
MOST_COUNTED = 8
# A code counts if it cuts the residual to FALL. The count is clear if both CLEAR_FALLS give it too.
RIDGE, FALL, CLEAR_FALLS, UNEXPLAINED = 0.1, 0.91, (0.85, 0.92), 0.5

# Loops: on the tables of `loops`, and against false ones on those of the other studies.
PAIRED, MOST_CORRECTED = 4, 3  # slow functions; dimensions
LOOP, LEAP, MOST_LEAPS = 0.45, 1.0, 5e-4  # the least winding; in radians; a share of the links
OVERTONES = 8  # of a turn, in the levelling
FILLING_RATE = 6e-3  # for a chart with as many coordinates as columns, which only a loop needs
AS_GOOD = 1.25  # slices across a loop are the better start, unless they leave this much more

# Chart: on the tables of `dimensions` and `real`.
FEWEST_CHARTED = 200  # rows
THIN_STRIP = 0.1  # its width over its length
# The steps are for a full survey; a sixteenth of its rows get half as many.
CHART_STEPS, BEFORE_STRAIGHTENING, CHART_RATE = 1300, 0.3, 2e-2
WIDTHS, FREQUENCY = (96, 64), 1.3  # of the surface's network; in radians per unit of the data
BLUR, SLIDE, KEEP_ANGLES = 0.3, 1.0, 1.0  # of the residual; of a Newton step; in the loss
RESEATED, SCATTER, CLEARLY_BETTER = 0.1, 0.5, 0.8  # of the rows; of their spread; of a row's gap
WARP_WAVES, WARP_FREQUENCY, WARP_STEPS, WARP_RESTRAINT = 128, 1.25, 50, 0.01
GAIN_OVER_FLAT = 0.7  # the most of PCA's residual that a curved surface may leave

# Flow: on the tables of `robustness`, `dimensions` and `real`.
HELD_OUT, MOST_HELD_OUT = 0.15, 1500
# Fewer and larger steps than the box recipe of the chapters: these flows begin from two starts, and
# four of them train while a user waits.
RECIPE = Recipe(restarts=12, start_steps=200, steps=600, batch_size=256)
SHARPNESS = {"box": 0.35, "independent": 1.0}
# Across a horseshoe Isomap draws an arch, up to half as wide as long. A box needs straight walls.
# Slices give those, but can hide the marginals that independent codes go by.
SLICED = {"box": 0.6, "independent": 0.25}  # an unrolled start's width over its length, at most
FIRST_EDGE = 0.2  # the start has packed the box, and a wider edge would let the rows drift out
# A chart has done most of the bending, so a flow after one takes fewer steps, and longer ones.
AFTER_A_CHART = 0.5

# Choose: on the same. Chapter 14 gives the formula.
CONTRAST_WEIGHT, NEGLIGIBLE_CONTRAST = 0.04, 2e-4
EDGE_WEIGHT, SHARP_ENOUGH = 0.16, 0.8
UNGAUSSIAN_ENOUGH = 0.12
CLOSE_SCORE = 0.04
