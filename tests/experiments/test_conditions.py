"""The theorem's conditions, and every study on the models that no theorem covers."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

from bvmzoo import experiments
from bvmzoo.experiments import conditions, plot_conditions
from bvmzoo.models import alignment, contract, cox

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


def test_posterior_distance_is_the_predicted_rate_and_is_plotted():
    result = conditions("white_noise", [1000, 100_000], draws=100)
    np.testing.assert_allclose(result["condition_c"], result["eps"], rtol=0.2)
    assert result["remainder"].max() < 1e-8
    assert [len(ax.lines) for ax in plot_conditions(result).axes] == [1, 2, 0, 2]
    plt.close("all")


@pytest.mark.parametrize("name", ["partially_linear", "period", "symmetric_density"])
@pytest.mark.parametrize(
    ("study", "variable", "options"),
    [
        ("coverage", "coverage", {}),
        ("convergence", "tv", {}),
        ("phase", "tv", {"alpha": [2], "beta": [2, 3]}),
        ("calibration", "mean_rank", {}),
        ("rates", "radius", {"alpha": 2}),
    ],
)
def test_every_study_runs(name, study, variable, options):
    result = getattr(experiments, study)(
        contract.by_name(name), 200, reps=3, workers=1, progressbar=False, **options
    )
    assert not result["failed"].any()
    assert ((result[variable] >= 0) & (result[variable] <= 1)).all()
