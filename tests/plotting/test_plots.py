"""The data and labels of each figure."""

from dataclasses import replace
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import same_color
from scipy import stats

import bayesmed as bm
from bayesmed.diagnostics.prior_posterior import compute_marginal_prior
from bayesmed.inference.draws import ModeDraws
from bayesmed.plotting.style import ALERT_COLOR
from bayesmed.priors.distributions import Normal


def get_legend_labels(ax):
    return [text.get_text().replace("\n", " ") for text in ax.get_legend().get_texts()]


def get_marker_coordinates(ax, marker):
    return np.vstack([line.get_xydata() for line in ax.lines if line.get_marker() == marker])


def get_highlighted_edges(model):
    patches = model.plot_graph().patches
    return {p.get_gid() for p in patches if same_color(p.get_edgecolor(), ALERT_COLOR)}


def compute_prior_sd(model, name):
    parameters = model.spec.parameters
    weights = parameters.inverse_prior_transform.toarray()[parameters.names.index(name)]
    return np.linalg.norm(
        weights * [getattr(entry.prior, "scale", 0) for entry in parameters.entries]
    )


def make_linear_sweep(fit, **grids):
    """Return a sweep whose effect is 1 + the sum of the parameters, ± 0.5."""
    table = pd.DataFrame(product(*grids.values()), columns=list(grids))
    mean = 1.0 + table.sum(axis=1)
    table = table.assign(effect="nie", mean=mean, lower=mean - 0.5, upper=mean + 0.5, flags="")
    return bm.Sweep(
        table, tuple(grids), "missingness", fit._result.description, dict.fromkeys(grids, 0.0)
    )


def test_pattern_bars_are_proportions_of_each_arm(model):
    table = model.patterns()
    widths = [[bar.get_width() for bar in bars] for bars in model.plot_patterns().containers]
    np.testing.assert_allclose(widths, (table / table.sum()).T)


def test_graph_highlights_mnar_edges(model):
    assert get_highlighted_edges(model.replace(missingness="A4")) == {
        "m → observed(m)",
        "m → observed(y)",
    }
    assert get_highlighted_edges(model.replace(missingness="MAR")) == set()
    assert get_highlighted_edges(model.replace(fixed={"observed(m) ~ m": 0})) == set()
    assert get_highlighted_edges(model.replace(missingness=bm.PatternMixture({"y": 1}))) == {
        "observed(y) → y"
    }
    heckman = model.replace(missingness=bm.Heckman("y"), family={"y": "probit"})
    assert get_highlighted_edges(heckman) == {"y → observed(y)"}


def test_density_matches_the_draws(fit):
    x, y = fit.plot("nde").lines[0].get_data()
    assert np.trapezoid(y, x) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(x * y, x) == pytest.approx(fit.summary().loc["nde", "mean"], abs=0.003)


def test_mode_without_pooled_draws_is_plotted(fit):
    posterior, j = fit._result.posterior, fit._result.parameter_names.index("observed(m) ~ m")
    main_mode = posterior.modes[0]
    mirrored = main_mode.theta * np.where(np.arange(len(fit._result.parameter_names)) == j, -1, 1)
    modes = [main_mode, ModeDraws(1e-6, main_mode.log_likelihood, mirrored)]
    bimodal_fit = replace(
        fit, _result=replace(fit._result, posterior=replace(posterior, modes=modes))
    )
    ax = bimodal_fit.plot_modes()
    assert get_legend_labels(ax)[1] == "Mode 1: mass < 0.1%"
    np.testing.assert_allclose(get_marker_coordinates(ax, "s")[:-1, 0], mirrored[:, j])


def test_prior_is_in_the_units_of_the_data(model, fit):
    x, y = fit.plot_prior_posterior().lines[1].get_data()
    np.testing.assert_allclose(y, stats.norm(0, compute_prior_sd(model, "observed(m) ~ m")).pdf(x))

    shifted = model.replace(data=model.data.eval("x = 10 * x + 50"))
    parameters, sd = shifted.spec.parameters, compute_prior_sd(shifted, "y ~ Intercept")
    (i,) = parameters.find_indices("y ~ Intercept")
    x = np.linspace(-sd, sd, 5)
    density = compute_marginal_prior(parameters, i).compute_density(x)
    np.testing.assert_allclose(density, stats.norm(0, sd).pdf(x), rtol=0.05)

    half_normal = parameters.apply_overrides({"y ~ Intercept": Normal(0.0, 1.0, lower=0.0)}, {})
    np.testing.assert_allclose(
        compute_marginal_prior(half_normal, i).compute_density(x), stats.halfnorm.pdf(x) * (x > 0)
    )


def test_predictive_plot_marks_the_observed_proportions(model, fit):
    _, axes = plt.subplots(1, 3)
    assert fit.plot_predictive(axes) == list(axes)
    control = model.data.query("t == 0")
    assert get_marker_coordinates(axes[1], "o")[1, 0] == pytest.approx(control["y"].mean())
    assert get_marker_coordinates(axes[2], "o")[0, 0] == pytest.approx(
        control.notna().all(axis=1).mean()
    )
    with pytest.raises(bm.SpecificationError, match="requires 3 axes"):
        fit.plot_predictive(axes[:2])


def test_bands_mark_tipping_points_flags_and_failures(fit):
    sweep = make_linear_sweep(fit, a=[-2, -1, 0, 1, 2])
    sweep.table.loc[0, "flags"] = "misfit"
    sweep.table.loc[4, ["mean", "lower", "upper"]] = np.nan
    ax = sweep.plot()
    np.testing.assert_allclose(get_marker_coordinates(ax, "D"), [[-0.5, 0]])
    assert get_marker_coordinates(ax, "X")[0, 0] == 2
    assert {"Flagged: misfit", "Failed"} <= set(get_legend_labels(ax))
    assert "Threshold: 1" in get_legend_labels(replace(sweep, scale="risk_ratio").plot())


def test_contours_interpolate_the_null_region_between_grid_points(fit):
    ax = make_linear_sweep(fit, a=[-4, 0, 4], b=[-4, 0, 4]).plot()
    (region,) = (c for c in ax.collections if c.get_gid() == "includes")
    sums = region.get_paths()[0].vertices.sum(axis=1)
    assert (sums.min(), sums.max()) == pytest.approx((-1.5, -0.5))
    with pytest.raises(bm.SpecificationError, match="slice"):
        make_linear_sweep(fit, a=[0, 1], b=[0, 1], c=[0, 1]).plot()
    assert make_linear_sweep(fit, a=[0, 1], b=[0], c=[1]).plot().get_title() == "b = 0, c = 1"


def test_forest_shows_means_and_elpd(fit):
    table = pd.DataFrame(
        {"nie": [1, 2], "nie_lower": 0, "nie_upper": 3, "elpd_diff": [0, -4], "diff_se": [0, 2]},
        index=["a", "b"],
    )
    assert bm.plot_forest(table).get_yticklabels()[1].get_text() == "b\nΔelpd −4.0 ± 2.0"
    assert (
        get_marker_coordinates(bm.plot_forest({"a": fit}), "s")[0, 0]
        == fit.summary().loc["nde", "mean"]
    )


@pytest.mark.parametrize(("truth", "label", "median"), [(2, "Bias (%", 10), (0, "Bias", 0.2)])
def test_study_plots_show_bias_and_coverage(truth, label, median):
    estimate = truth + np.array([0.1, 0.2, 0.3, 0.2])
    rows = {"estimate": estimate, "lower": estimate - 0.25, "upper": estimate + 0.25, "sd": 0.1}
    names = {"scenario": "s", "method": "oracle", "effect": "nie", "flags": "", "error": ""}
    study = bm.Study(pd.DataFrame(rows | names | {"truth": truth}))
    ax = study.plot_bias()
    assert ax.get_ylabel().startswith(label)
    assert ax.lines[2].get_ydata() == pytest.approx([median, median])
    assert get_marker_coordinates(study.plot_coverage(), "o")[0, 1] == 0.75


def test_labels_are_literal_text_and_are_not_clipped(model, fit):
    name, rc_params = r"_a <\b $^$", dict(plt.rcParams)
    data = model.data.assign(t=model.data["t"].map({0: name, 1: "z"}))
    patterns = model.replace(data=data, contrast=(name, "z")).plot_patterns
    renamed = replace(
        fit,
        _result=replace(
            fit._result, description=replace(fit._result.description, outcome=name, treatment=name)
        ),
    )
    assert any(text.startswith(name) for text in get_legend_labels(patterns()))
    for plot in (
        patterns,
        renamed.plot,
        model.plot_graph,
        make_linear_sweep(fit, **{name: [0, 1]}).plot,
    ):
        figure, ax = plt.subplots()
        assert plot(ax=ax) is ax
        figure.canvas.draw()  # the name is not valid TeX
        assert figure.bbox.count_contains(ax.get_tightbbox().corners()) == 4
    assert dict(plt.rcParams) == rc_params


def test_plots_handle_a_fit_without_data_and_reject_unknown_names(fit):
    fit_without_data = bm.Fit(replace(fit._result, optional_model=None), None)
    assert fit_without_data.plot().get_xlabel() == "Effect on y"
    assert fit_without_data.plot_modes().get_xlabel() == "observed(m) ~ m"
    with pytest.raises(bm.StorageError):
        fit_without_data.plot_predictive()
    for plot in (fit.plot, fit.plot_modes, fit.plot_prior_posterior):
        with pytest.raises(bm.SpecificationError, match="The choices are"):
            plot("nope")


def test_forest_plot_draws_a_dataset_of_effects_like_its_fit(fit):
    expected, actual = (bm.plot_forest({"a": fit, "b": other}) for other in (fit, fit.effects()))
    assert len(actual.lines) == len(expected.lines) > 0
    for line, expected_line in zip(actual.lines, expected.lines, strict=True):
        np.testing.assert_allclose(line.get_xydata(), expected_line.get_xydata())
