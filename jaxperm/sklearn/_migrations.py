"""Brings the pickles of earlier releases up to date, so that they predict as before."""

from typing import Any

from sklearn.base import BaseEstimator


class MigratingEstimator(BaseEstimator):
    def __setstate__(self, state: dict[str, Any]) -> None:
        absent: dict[str, Any] = {}
        for kind in type(self).__mro__:
            absent |= _added_since_first_release(kind.__name__, state)
        super().__setstate__(absent | state)


def _added_since_first_release(name: str, state: dict[str, Any]) -> dict[str, Any]:
    """Attributes that a pickle may lack, with the values that do what it did."""
    match name:
        case "OneVersusRest" | "SuquanRegressor":
            return {"optimizer": None}
        case "CrossFeatures":
            return {"detect_ids": False}
        case "RankKernel" if "rows_" in state:
            return {"scale": False, "scale_": 1.0, "lam_": state["lam"]}
        case "RankKernel":
            return {"scale": False}
    return {}
