"""The numbers that decide a fit.

All were tuned on seeds from 1000 up, which no study reports, and none on the faces. Each group
names its tables.
"""

from orthobook.flows.recipes import Recipe

# Columns and units: on simulated instruments of other kinds than `instruments` has.
NARROW = 32  # columns; more are taken for pixels or a spectrum, and not for separate sensors
UNEVEN = 5  # columns whose spreads differ by more than this may have different units
CLEARLY_MORE = 0.1  # they are rescaled if that explains this much more of the mean column
VERY_UNEVEN = 25  # a narrow table whose spreads differ by this is rescaled too,
NO_WORSE = 0.05  # unless that explains this much less
BEARABLE_NOISE = 0.1  # of a rescaled column's spread

# Clean: on the test problems, rounded, clipped and with placeholders.
MOST_ROWS = 50_000
REPEATS = 4  # a placeholder is this many times as common as the values around it
FAR = 10  # or lies this many times as far out as the others reach
ISOLATED = 2.5  # an isolated row's neighbours are this many times as far off as theirs are
MOST_ISOLATED = 0.05  # a share of the rows
MOST_AXES = 64  # principal components

# Survey: on the tables of `counts`, `dimensions` and `real`.
SURVEYED, SURVEYED_IF_SQUARE = 10_000, 3000  # rows; a table is square if it has a factor a column
NEIGHBOURS = 12  # links from each row
ONE_SIDED = 0.05  # the weight of a link that only one end chose
DECAY = 1.0  # how fast a link's weight falls with its length
EVEN = 0.15  # a graph less even than this is widened,
ON_A_CURVE = 0.25  # unless one code leaves less than this unexplained
WIDE = 1 / 8  # the share of the rows that a widened graph links each to
EIGENFUNCTIONS = 64
AROUND = 30  # neighbours in the codes
RIGHT_ANGLES = 5.0  # the charge on a new code's change along the earlier ones
SPREADINGS = 10  # rounds of ranking among neighbours, which spread a new code out
SMOOTHING = 3.0  # in each round, the weight of matching the ranks against that of being smooth
RANKED = 0.25  # the weight of a code's ranks beside its values
MOST_COUNTED = 8  # by the residuals
RIDGE = 0.1  # in the local planes that measure the residual
FALL = 0.91  # a code counts if it cuts the residual to this share
CLEAR_FALLS = 0.85, 0.92  # the count is clear if both of these give it too,
UNEXPLAINED = 0.5  # and the residual is below this
CLIFF = 0.3  # a patch is flat if its thickness is under this share of its last axis's spread
FEW, COARSE = 3, 0.15  # with more factors than this, and a larger residual, the patches count:
EDGE = 0.6  # up to the first spread that the next is under this share of,
THICK = 0.15  # if that is at least this share of the first

# Loops: on the tables of `loops`, and against false ones on those of the other studies.
PAIRED = 4  # slow functions that are tried in pairs, as a cosine and a sine
MOST_CORRECTED = 3  # dimensions, in the correction for density
LOOP = 0.45  # the least winding of a loop
LEAP = 1.0  # radians: an angle that changes more than this along a link leaps
MOST_LEAPS = 5e-4  # the share of the links on which a loop may leap
ROUND, MOST_LEAPS_IF_ROUND = 0.53, 5e-3  # an angle that winds this evenly may leap on more
CELLS = 300  # groups of rows, among which holes are sought
LASTING = 3.0  # the life of a hole that may be a loop, if the caller says that there is one
MOST_LEAPS_ON_A_HOLE = 2e-3  # and the share of the links on which its angle may leap
LONG_LIVED, OUTLIVES = 4.5, 2.75  # a loop's hole lives this long, and this many times the next one,
EVEN_HOLE = 0.62  # or else lasts, and has an angle that winds this evenly
OVERTONES = 8  # of a turn, in the levelling
FILLING_RATE = 6e-3  # for a chart with as many coordinates as columns, which only a loop needs
AS_GOOD = 1.25  # slices across a loop are the better start, unless they leave this much more

# Chart: on the tables of `dimensions` and `real`.
FEWEST_CHARTED = 200  # rows
THIN_STRIP = 0.1  # its width over its length
CHART_STEPS = 1300  # for a full survey; a sixteenth of its rows get half as many
BEFORE_STRAIGHTENING = 0.3  # a share of the steps
CHART_RATE = 2e-2
WIDTHS = 96, 64  # of the layers of the surface's network
FREQUENCY = 1.3  # of its first layer, in radians per unit of the data
BLUR = 0.3  # the shake of the coordinates, as a share of the median gap from the surface
SLIDE = 1.0  # the share of a short Gauss–Newton step that a row takes
KEEP_ANGLES = 1.0  # the weight of the distortion in the loss
RESEATED = 0.1  # the share of the rows, the worst fitted, that look for another spot
SCATTER = 0.5  # how far they look, as a share of the coordinates' spread
CLEARLY_BETTER = 0.8  # a row moves if that cuts its gap to this share
WARP_WAVES = 128  # random waves that make up the straightening
WARP_FREQUENCY = 1.25  # theirs, in radians per unit of the coordinates' spread
WARP_STEPS = 50  # of L-BFGS
WARP_RESTRAINT = 0.01  # the charge on stretching unevenly and on moving far
GAIN_OVER_FLAT = 0.7  # the most of PCA's residual that a curved surface may leave

# Flow: on the tables of `robustness`, `dimensions` and `real`.
HELD_OUT = 0.15  # a share of the rows
MOST_HELD_OUT = 1500  # rows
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
CONTRAST_WEIGHT = 0.04  # the charge on the log of the contrast
NEGLIGIBLE_CONTRAST = 2e-4  # added before that log
EDGE_WEIGHT = 0.16  # a box's credit for sharp faces,
SHARP_ENOUGH = 0.8  # which stops growing here
UNGAUSSIAN_ENOUGH = 0.12  # independent codes lose what their non-Gaussianity lacks of this
CLOSE_SCORE = 0.04  # a candidate this near the best is its rival
