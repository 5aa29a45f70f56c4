"""The rule that chooses among candidates, on stand-ins whose marks are known."""

import math

import numpy as np
import pytest
import torch

from orthobook.metrics import mcc
from orthobook.neighbours import nearest
from orthobook.synthetic import hard_sample
from orthobook.unmixer.progress import Progress
from orthobook.unmixer.reading import read_table
from orthobook.unmixer.steps import choose as step
from orthobook.unmixer.steps import settings
from orthobook.unmixer.steps.clean import clean
from orthobook.unmixer.steps.flow import Entry, Training, flow, split

ROWS = torch.zeros(400, 2, dtype=torch.float64)
SHARP = torch.from_numpy(np.random.default_rng(0).random((5000, 2)))
SOFT = torch.from_numpy(np.random.default_rng(0).laplace(size=(5000, 2)))
GAUSSIAN = torch.from_numpy(np.random.default_rng(0).standard_normal((5000, 2)))


class Fit:
    def __init__(self, log_prob=0.0, contrast=0.01, codes=SOFT, base="independent"):
        row = torch.zeros(1, len(ROWS), dtype=torch.float64)
        self.log_prob, self.contrast = lambda _: row + log_prob, lambda _: row + contrast
        self.transform, self.base = lambda _: codes[None], base


@pytest.fixture(autouse=True)
def stand_ins_are_their_own_start(monkeypatch):
    monkeypatch.setattr(step, "start_codes", lambda flows, rows: flows.transform(rows))


def ranked(*fits, penalty=1.0):
    return step.choose([Entry(fit.base, "", 1, fit) for fit in fits], ROWS, ROWS, penalty)


def winner(*fits, **options):
    return fits.index(ranked(*fits, **options)[0].flows)


def test_the_score_is_the_formula_in_the_book():
    weight, floor, edge, sharp, enough = 0.04, 0.0002, 0.16, 0.8, 0.12  # as chapter 14 gives them
    best, first = ranked(Fit(codes=GAUSSIAN), Fit(0.1, contrast=0.001, codes=SHARP, base="box"))
    charge = weight * math.log((0.001 + floor) / (0.01 + floor))
    credit = edge * sharp**2 - (first.non_gaussianity - enough)
    assert best.score == pytest.approx(0.1 / 2 - charge + credit)


def test_independent_codes_lose_a_close_contest_only_if_they_look_gaussian():
    box = Fit(log_prob=-0.1, codes=GAUSSIAN, base="box")
    assert winner(Fit(codes=GAUSSIAN), box) == 1
    assert winner(Fit(codes=SOFT), box) == 0


def test_a_tenth_of_the_contrast_outweighs_a_little_likelihood_but_not_a_lot():
    assert winner(Fit(), Fit(log_prob=-0.1, contrast=0.001)) == 1
    assert winner(Fit(), Fit(log_prob=-0.3, contrast=0.001)) == 0


def test_without_the_penalty_the_contrast_plays_no_part():
    assert winner(Fit(), Fit(log_prob=-0.01, contrast=0.0), penalty=0.0) == 0


def test_only_a_box_earns_credit_for_sharp_faces():
    assert winner(Fit(), Fit(log_prob=-0.1, codes=SHARP, base="box")) == 1
    assert winner(Fit(), Fit(log_prob=-0.1, codes=SOFT, base="box")) == 0
    assert winner(Fit(), Fit(log_prob=-0.1, codes=SHARP)) == 0


def test_neither_one_wild_row_nor_noise_unseats_the_first():
    wild = torch.where(torch.arange(len(ROWS)) == 0, 1e4, -0.05)
    noisy = 0.01 + torch.tensor([0.5, -0.5]).repeat(len(ROWS) // 2)
    assert winner(Fit(), Fit(log_prob=wild), Fit(log_prob=noisy)) == 0


def test_a_diverged_fit_comes_last_even_if_it_was_first():
    assert winner(Fit(log_prob=math.nan), Fit(log_prob=-5.0), Fit(log_prob=-1.0)) == 2


def test_only_close_rivals_count_against_the_agreement():
    assert len(step.leaders(ranked(Fit(), Fit(-0.2, codes=SHARP)))) == 1
    best, rival = step.leaders(ranked(Fit(), Fit(-0.02, codes=SHARP.flip(0))))
    assert best.agreement == pytest.approx(1) and rival.agreement < 0.1


def test_rows_that_decide_the_choice_play_no_part_in_training(brief):
    rows = SHARP[:400].numpy()
    held_out = np.random.default_rng(0).permutation(400)[-60:]
    moved = rows.copy()
    moved[held_out] = 1 - rows[held_out]
    before, after = (brief().fit(x).flows_ for x in (rows, moved))
    assert before.history.numel() and torch.equal(before.history, after.history)


def test_rival_starts_recover_skewed_factors_on_a_wide_arc_despite_a_wild_row():
    x, z = hard_sample(12_000, seed=0, marginal="skewed", arc=180)
    x[0] = 1e9
    rows, rng = x[:10_000].numpy(), np.random.default_rng(0)
    cleaned = clean(read_table(rows), rng)
    assert cleaned.set_aside["placeholder"] == 1
    seen, held_out = split(rows[cleaned.chosen], rng)
    near = nearest(seen[: settings.SURVEYED_IF_SQUARE].numpy(), settings.NEIGHBOURS)
    training = Training(penalty=1.0, steps=settings.RECIPE.steps, device="cpu", compiled=True)
    with Progress(False) as progress:
        best = step.choose(flow(seen, near, training, rng, progress), seen, held_out, 1.0)[0]
    assert mcc(best.flows.transform(x[10_000:])[0], z[10_000:]) > 0.95
