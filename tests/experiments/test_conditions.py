"""The theorem's conditions, and every study on the models that no theorem covers."""

from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
import pytest

from bvmzoo import experiments
from bvmzoo.experiments import compare, conditions, plot_conditions
from bvmzoo.experiments.studies import contraction, ranks, repeated
from bvmzoo.models import alignment, contract, cox, symmetry, white_noise
from bvmzoo.priors import Process

SIZES = [10**4, 10**7, 10**10]


def test_condition_e_falls_inside_the_proved_alignment_region_and_grows_outside():
    def figure(alpha, beta):
        return conditions(
            alignment, SIZES, truth=alignment.truth(beta), prior=alignment.paper_prior(alpha), draws=0
        )["condition_e"].values

    assert alignment.in_proved_region(2, 3)
    assert (np.diff(figure(2, 3)) < 0).all()
    assert not alignment.in_proved_region(4, 1.6)
    assert (np.diff(figure(4, 1.6)) > 0).all()


def test_alignment_loses_half_of_the_information_along_half_of_the_slope():
    truth = alignment.Truth(0.1, lambda t: np.sqrt(2) * np.sin(2 * np.pi * t))
    result = conditions(alignment, 1000, truth=truth, draws=0)
    np.testing.assert_allclose(
        result["gamma"][:, 0], -np.sqrt(2) * np.pi * np.cos(2 * np.pi * result["point"]), atol=1e-6
    )
    np.testing.assert_allclose(
        [result[name].item() for name in ("information", "known_information", "lost")],
        [2 * np.pi**2, 4 * np.pi**2, 0.5],
    )
    # γ is one coefficient c with prior sd 1, and ‖0, a‖² = 2‖a‖². So c = π = ρ/√2 + √(2n) ρ.
    assert result["rho"].item() == pytest.approx(np.pi / (np.sqrt(0.5) + np.sqrt(2000)))


@pytest.mark.parametrize("module", [cox, alignment])
def test_the_lan_remainder_shrinks_as_one_over_root_n(module):
    truth, sizes, logs = module.truth(beta=3), [300, 30_000], []
    for n in sizes:
        remainders = []
        for seed in range(25):
            local = module.local(module.simulate(truth, n, seed), truth)
            step = 1 / np.sqrt(n * local.information[0, 0])
            remainders.append(
                local.remainder(
                    local.theta + step, local.function + np.cos(2 * np.pi * local.points) / np.sqrt(n)
                )
            )
        logs.append(np.log(np.mean(np.square(remainders))) / 2)
    # A root mean square of 25 has a relative error of 1/√50, so the slope's error is 0.04.
    assert np.diff(logs) / np.diff(np.log(sizes)) == pytest.approx(-0.5, abs=0.13)


def test_the_rate_and_the_posterior_distance_are_those_of_the_conjugate_posterior_and_are_plotted():
    sizes, truth = [1000, 100_000], white_noise.truth()
    result = conditions("white_noise", sizes, draws=400, seed=0)
    for n in sizes:
        data = white_noise.simulate(truth, n, seed=np.random.default_rng([0, n]))
        f0 = white_noise.local(data, truth).function
        informed = n * white_noise.paper_prior(2).sd(len(f0)) ** 2
        share, found = informed / (1 + informed), result.sel(n=n)
        # εₙ² is the mean of ‖f − f₀‖² over the posterior and the data.
        squares = ((1 - share) * f0) ** 2 + (share**2 + share) / n
        assert found["eps"].item() == pytest.approx(np.sqrt(squares.sum()), rel=1e-4)
        noise = np.random.default_rng(1).standard_normal((4000, len(f0)))
        draws = share * data["x"].values[: len(f0)] + np.sqrt(share / n) * noise
        below = np.mean(np.linalg.norm(draws - f0, axis=1) < found["condition_c"].item())
        assert below == pytest.approx(0.5, abs=4 * 0.5 * np.sqrt(1 / 400 + 1 / 4000))
    assert result["condition_c_known"].isnull().all()
    np.testing.assert_allclose(result["condition_e"], np.sqrt(sizes) * result["eps"] * result["rho"])
    np.testing.assert_allclose(result["remainder"], 0, atol=1e-8)
    assert [len(ax.lines) for ax in plot_conditions(result).axes] == [1, 2, 0, 2, 1]
    plt.close("all")


def test_the_prior_mass_is_the_share_of_prior_draws_near_the_truth():
    prior, truth = white_noise.paper_prior(1), white_noise.Truth([0.5, 0.3, 0.1])
    result = conditions(white_noise, 30, truth=truth, prior=prior, draws=0)
    gaps = prior.sd(126) * np.random.default_rng(0).standard_normal((40_000, 126))
    gaps[:, :3] -= truth.coefficients
    share = np.mean(np.linalg.norm(gaps, axis=1) < 2 * result["eps"].item())
    assert np.exp(-result["prior_mass"].item()) == pytest.approx(share, abs=4 * np.sqrt(share / 40_000))
    assert result["condition_7"].item() == pytest.approx(
        -np.log(share) / (30 * result["eps"].item() ** 2), rel=0.05
    )


@pytest.mark.long
def test_with_theta_known_the_distance_is_that_of_the_conjugate_posterior():
    prior, truth, n = symmetry.paper_prior(2), symmetry.truth(), 2000
    found = conditions(symmetry, n, draws=50)["condition_c_known"].item()
    local = symmetry.local(symmetry.simulate(truth, n, seed=np.random.default_rng([0, n])), truth)
    basis = np.c_[np.ones(len(local.points)), local.basis(prior, 63)]  # A cosine series gets a free level.
    f0, noise = basis.T @ (local.weight * local.function), local.function_score @ basis / np.sqrt(n)
    share = np.append(1, 1 / (1 + 1 / (n * prior.sd(63) ** 2)))
    draws = share * (f0 + noise) + np.sqrt(share / n) * np.random.default_rng(1).standard_normal((8000, 64))
    distances = np.linalg.norm(local.isometry(basis @ draws.T - local.function[:, None]), axis=0)
    assert np.mean(distances < found) == pytest.approx(0.5, abs=4 * 0.5 * np.sqrt(1 / 1000 + 1 / 8000))


def test_a_users_process_has_the_conditions_of_the_built_in_one_that_it_equals():
    built_in = white_noise.paper_prior(2)

    @dataclass(frozen=True)
    class Copy(Process):
        scale: float = 1
        n_terms: int | None = None

        def sd(self, size):
            return built_in.sd(size)

        def design(self, t, size):
            return built_in.design(t, size)

    mine, expected = (conditions(white_noise, 1000, prior=prior, draws=0) for prior in (Copy(), built_in))
    assert mine.equals(expected)


def recorded_calls(monkeypatch, module, name):
    """A list that gains the arguments and the result of each call of a module's function."""
    calls, function = [], getattr(module, name)

    def recording(*arguments, **keywords):
        calls.append((*arguments, function(*arguments, **keywords)))
        return calls[-1][-1]

    monkeypatch.setattr(module, name, recording)
    return calls


def theta_quantile(fit, q):
    return (
        fit["posterior"]["theta"].quantile(q, ("chain", "draw"))
        if hasattr(fit, "children")
        else fit.quantile(q)
    )


@pytest.mark.parametrize("name", ["partially_linear", "period", "symmetric_density"])
@pytest.mark.long
class TestEveryStudySummarisesItsOwnFits:
    @staticmethod
    def run(study, name, **options):
        result = getattr(experiments, study)(name, 200, reps=3, workers=1, progressbar=False, **options)
        assert not result["failed"].any()
        return result

    def test_coverage(self, name, monkeypatch):
        calls = recorded_calls(monkeypatch, repeated, "marginals")
        result, theta = self.run("coverage", name, ci_prob=0.5), contract.by_name(name).truth().theta
        lower, upper = (np.array([theta_quantile(fit, q) for fit, *_ in calls]) for q in (0.25, 0.75))
        np.testing.assert_allclose(result["coverage"][0], np.mean((lower < theta) & (theta < upper), axis=0))
        np.testing.assert_allclose(result["length"][0], np.mean(upper - lower, axis=0))

    @pytest.mark.parametrize(
        ("study", "options"), [("convergence", {}), ("phase", {"alpha": [2], "beta": [2, 3]})]
    )
    def test_distance(self, name, study, options, monkeypatch):
        calls = recorded_calls(monkeypatch, repeated, "marginals")
        result = self.run(study, name, **options)
        each = [compare(fit, gaussian)["tv"].values for fit, gaussian, *_ in calls]
        expected = np.reshape(each, (result["reps"].size, 3, -1)).mean(axis=1)
        np.testing.assert_allclose(result["tv"].values.ravel(), expected.ravel())

    def test_calibration(self, name, monkeypatch):
        priors = recorded_calls(monkeypatch, contract.by_name(name), "prior_draw")
        fits = recorded_calls(monkeypatch, ranks, "nuts")
        result = self.run("calibration", name)
        shares = np.array(
            [
                (fit["posterior"]["theta"].values < drawn.truth.theta).mean(axis=(0, 1))
                for (*_, drawn), (*_, fit) in zip(priors, fits, strict=True)
            ]
        )
        # A rank is binomial: it counts 49 of the draws. One more count allows for shares near 0 or 1.
        error = np.sqrt(np.sum(shares * (1 - shares) / 49, axis=0)) / 3
        assert (abs(result["mean_rank"].values[0] - shares.mean(axis=0)) < 4 * error + 1 / (3 * 49)).all()

    def test_rates(self, name, monkeypatch):
        calls = recorded_calls(monkeypatch, contraction, "nuts")
        result, medians = self.run("rates", name, alpha=2), []
        for setting, data, *_, fit in calls:
            local = setting.model.local(data, setting.truth)
            gaps = local.isometry(local.draws(fit) - local.function[:, None])
            medians.append(np.median(np.linalg.norm(gaps, axis=0)))
        assert result["radius"].item() == pytest.approx(np.prod(medians) ** (1 / 3))
