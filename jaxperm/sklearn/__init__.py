"""scikit-learn estimators over the functional core. They need `jaxperm[sklearn]`."""

from jaxperm._extras import needs as _needs

with _needs("sklearn", "`jaxperm.sklearn`"):
    from jaxperm.sklearn._crosses import CrossFeatures

__all__ = ["CrossFeatures"]
