"""
Follow a daily rank correlation
===============================

Scores a forecast of returns on each day, from a long table with holes.

The table is simulated. The mean of the daily correlations gets its interval from
``scipy.stats.bootstrap``, which here treats the days as independent.
"""

import numpy as np
import pandas as pd
from matplotlib import pyplot
from scipy import stats

import jaxperm

rng = np.random.default_rng(0)
days, assets = pd.bdate_range("2020-01-01", periods=500), range(200)
cells = pd.MultiIndex.from_product([days, assets], names=["day", "asset"])
table = cells.to_frame(index=False)
table["forecast"] = rng.normal(size=len(table))
table["return"] = 0.05 * table["forecast"] + rng.standard_t(3, len(table))
table = table.sample(frac=0.8, random_state=rng)

# One row for each day, with NaN for the assets that it lacks.
wide = table.pivot(index="day", columns="asset")
daily = jaxperm.spearman(wide["forecast"], wide["return"], missing="omit", paired=True)
daily = pd.Series(np.asarray(daily), wide.index)
low, high = stats.bootstrap([daily], np.mean, rng=rng).confidence_interval
print(f"mean rho {daily.mean():.4f}, from {low:.4f} to {high:.4f}")


def rho(x: np.ndarray, y: np.ndarray, axis: int) -> np.ndarray:
    """SciPy puts all of its resamples in one array, with the items last."""
    return np.asarray(jaxperm.spearman(x, y, paired=True))


# For one day, the assets are resampled instead.
last = table[table["day"] == days[-1]]
pair = last["forecast"], last["return"]
low, high = stats.bootstrap(pair, rho, paired=True, rng=rng).confidence_interval
print(f"last day {daily.iloc[-1]:.4f}, from {low:.4f} to {high:.4f}")

axes = daily.plot(alpha=0.3, label="Each day", ylabel="Spearman's rho")
daily.rolling(60).mean().plot(ax=axes, label="Mean of 60 days").legend()
pyplot.show()
