"""What the studies have in common: a stored row can be made again, and a divergence is a row."""

from fnmatch import fnmatchcase

import pytest

from orthobook import studies
from orthobook.studies.running.catalogue import find


def near(absolute=0.0, relative=0.0):
    return lambda stored: pytest.approx(stored, abs=absolute, rel=relative)


def exact(stored):
    return stored


def within(**tolerances):
    return {score: near(tolerance) for score, tolerance in tolerances.items()}


def case(name, wanted, rules, seed=0, marks=pytest.mark.slow):
    """The first of the ``rules`` whose pattern a score's name fits says how near it must come.

    Training is chaotic, so another CPU ends near the stored row, not on it.
    """
    label = "-".join(map(str, [name, *wanted.values()]))
    return pytest.param(name, wanted, rules, seed, marks=marks, id=label)


def baseline(tolerance, **wanted):
    rules = dict.fromkeys(["mcc", "mig", "sap", "true_mig"], near(tolerance))
    rules["round_trip"] = near(1e-9, 0.3)
    return case("baselines", wanted | {"latents": "independent"}, rules)


FLOW = {"mcc": near(0.01), "*": near(0.002, 0.25)}
UNTIED = {"*mcc": near(0.01), "*": near(0.005, 0.25)}
TIGHT = dict(dim=3, strength="tight", latents="dependent")
STORED = [
    case("paper", dict(dim=6, mixing="qd", latents="independent", penalty=1.0), FLOW),
    case("box", dict(dim=3, mixing="qd", latents="dependent", penalty=1.0), FLOW),
    case("ingredients", dict(recipe="start", **TIGHT), FLOW),
    case("ingredients", dict(recipe="fastica", **TIGHT), FLOW),
    case("penalty", dict(recipe="box", penalty=16.0), FLOW),
    case("untied", dict(recipe="box", dim=3, latents="independent", penalty=4.0), UNTIED),
    case("twisted", dict(mixing="mobius", learning_rate=1e-3), UNTIED),
    baseline(1e-4, method="raw"),
    baseline(0.08, method="beta_vae", beta=4.0),
    baseline(0.04, method="flow", penalty=1.0),
    # Only the codes depend on training.
    case("causal", dict(effect=0.3), {"mcc": near(0.01), "*_raw*": exact, "*_true*": exact}),
    case("dimensions", dict(data="curves", method="chart_flows"), {"*": near(0.015)}),
    case("dimensions", dict(data="heads", method="survey"), {"*": near(0.015)}),
    # The start is exact. The angle is left out: every turn of a disc fits as well, so it drifts.
    case(
        "domains",
        dict(domain="disc", strength="mild", learned=False, penalty=1.0),
        {"start_distance": near(relative=1e-5)} | within(distance=0.01, kl=0.004, ima=0.0006),
    ),
    *(
        case("real", dict(data="inks", method=method), within(mcc=0.01), marks=())
        for method in ("raw", "pca", "fastica", "isomap_fastica")
    ),
    case("real", dict(data="inks", method="ours"), within(mcc=0.01)),
    case("loops", dict(data="pipe", latents="dependent", method="ours"), within(worst=0.02)),
    case(
        "instruments",
        dict(data="motor", latents="dependent", method="ours"),
        {"found": exact, "dropped_right": exact} | within(worst=0.02),
    ),
    case(
        "instruments",
        dict(data="motor", latents="independent", method="fastica"),
        within(worst=0.01),
        marks=(),
    ),
    case("rescue", dict(data="independent", method="ours_decoder"), within(mcc=0.03, mig=0.12)),
    case(
        "robustness",
        dict(sweep="plain"),
        {"raw_mcc": near(relative=1e-5), "verdict": exact}
        | within(mcc=0.005, log_likelihood=0.05, contrast=0.002, corner=0.2, face=0.2),
    ),
    # Of the cheapest cells, this is the one whose runs vary least.
    case(
        "vae",
        dict(dataset="dsprites3", beta=4.0, arm="diagonal"),
        within(loss=1.5, kl=0.3, mig=0.15, contrast=0.04),
        seed=1,
    ),
    case(
        "vae-64",
        dict(dataset="dsprites5", arm="diagonal", codes=3),
        within(loss=2.0, kl=0.3, mig=0.15, contrast=0.05),
        seed=1,
    ),
]

HUGE_PENALTY = dict(steps=5, penalty=1e300)
HUGE_RATE = dict(steps=10, rate=1e9)
FEW_IMAGES = dict(points=300, score_points=200, **HUGE_RATE)
DIVERGING = [
    ("paper", {}, HUGE_PENALTY),
    ("robustness", {}, HUGE_PENALTY),
    ("causal", {}, dict(points=500, **HUGE_PENALTY)),
    ("twisted", dict(learning_rate=1e-3), dict(start_steps=1, imitation_steps=1, **HUGE_PENALTY)),
    ("baselines", dict(method="beta_vae"), HUGE_RATE),
    ("baselines", dict(method="beta_tcvae"), HUGE_RATE),
    ("rescue", dict(data="banded", method="fastica"), dict(size=16, rows=200, **FEW_IMAGES)),
    ("vae", {}, FEW_IMAGES),
    ("vae-64", dict(dataset="dsprites5", arm="diagonal", codes=3), FEW_IMAGES),
]


@pytest.fixture(autouse=True)
def no_model_is_cached(tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHOBOOK_CACHE", str(tmp_path))


def cells(name, wanted):
    return [dict(cell) for cell in find(name).cells if wanted.items() <= cell.items()]


@pytest.mark.parametrize(("name", "wanted", "rules", "seed"), STORED)
def test_retraining_gives_a_stored_row(name, wanted, rules, seed):
    (cell,) = cells(name, wanted)
    (row,) = find(name).job(cell, [seed], "cpu")
    rows, key = studies.load(name).to_dict("records"), wanted | {"seed": seed}
    (stored,) = [each for each in rows if key.items() <= each.items()]
    left = set(row)
    for pattern, like in rules.items():
        scores = {score for score in left if fnmatchcase(score, pattern)}
        assert scores, pattern
        assert {s: row[s] for s in scores} == {s: like(stored[s]) for s in scores}
        left -= scores


@pytest.mark.parametrize(("name", "wanted", "changes"), DIVERGING, ids=[c[0] for c in DIVERGING])
def test_a_run_that_diverges_is_marked_and_has_no_scores(name, wanted, changes):
    assert find(name).job(cells(name, wanted)[0] | changes, [0], "cpu") == [{"failed": True}]
