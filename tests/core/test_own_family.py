"""A family that is no `RowFamily`: games between players, each of whom has a strength."""

from typing import NamedTuple

import numpy as np
import pymc as pm
import xarray as xr
from scipy import special, stats
from support import density

from bvmzoo.models import Family, Level, Normal, Quadratic, Stored, graphs, planning

RNG = np.random.default_rng(0)
SIDES = np.eye(4)[RNG.integers(4, size=200)] - np.eye(4)[RNG.integers(4, size=200)]
WON = (RNG.random(200) < special.expit(SIDES @ [1, 0, -1, 0.5])).astype(np.int64)


class Games(NamedTuple):
    won: np.ndarray
    sides: np.ndarray

    def value(self, coefs):
        return stats.bernoulli(special.expit(self.sides @ coefs[0])).logpmf(self.won).sum()

    def expand(self, coefs):
        chance = special.expit(self.sides @ coefs[0])
        information = self.sides.T * (chance * (1 - chance)) @ self.sides
        return Quadratic.ungrouped(self.value(coefs), (self.won - chance) @ self.sides, information)

    def add(self, variables):
        pm.Bernoulli("won", logit_p=self.sides @ variables.coefs["strength"], observed=self.won, dims="game")


class GamesFamily:
    predictor = Normal(0.0, 1.0)
    noise = None

    def likelihood(self, blocks):
        return Games(WON, SIDES)

    def observation(self, blocks, best):
        return Games(Stored("won_data", WON, ("game",)), SIDES.astype(np.int8))


def test_a_family_of_the_users_own_is_whitened_about_its_mode():
    assert isinstance(GamesFamily(), Family)
    strength = Level(name="strength", loc=0.3, sd=2, along={"player": np.array(list("abcd"))})
    model = planning.plan("games", xr.Dataset(), [strength], GamesFamily()).build()
    assert graphs.is_whitened(model)
    assert graphs.changed_data(model) == []

    def gradient(point):
        return logp_and_gradient({"strength_whitened__": point})[1:]

    logp_and_gradient = density(model)
    np.testing.assert_allclose(gradient(np.zeros(4)), 0, atol=1e-3)
    hessian = [(gradient(step) - gradient(-step)) / 2e-3 for step in 1e-3 * np.eye(4)]
    np.testing.assert_allclose(hessian, -np.eye(4), atol=0.01)
