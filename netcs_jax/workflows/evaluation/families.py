"""What a matrix of F1 scores says about which members and models are alike."""

import numpy as np
import xarray as xr
from beartype import beartype
from scipy import stats
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from netcs_jax.errors import InputError
from netcs_jax.workflows.edge import by_model


@beartype
def fingerprints(pairwise_f1: xr.DataArray) -> xr.Dataset:
    """Nearest members and model families from `pairwise_f1(member, other)`.

    The matrix needs the coordinate `member_model`, and is averaged with its transpose. Models are
    clustered by average linkage on 1 − F1. Families are cut midway between the mean distance within
    models and that between them. If no model has two members, the closest pair stands in.
    """
    if pairwise_f1.dims != ("member", "other") or "member_model" not in pairwise_f1.coords:
        raise InputError(
            "pairwise_f1 needs the dimensions (member, other) and a member_model coordinate"
        )
    names = pairwise_f1["member"].values
    if sorted(names) != sorted(pairwise_f1["other"].values) or len(names) < 2:
        raise InputError("member and other must hold the same two or more names")
    matrix = pairwise_f1.sel(other=names).values
    others = ~np.eye(len(names), dtype=bool)
    if not np.isfinite(matrix[others]).all():
        raise InputError("pairwise_f1 has missing values")
    alike = np.where(others, (matrix + matrix.T) / 2, 0)
    models, model = np.unique(pairwise_f1["member_model"].values.astype(str), return_inverse=True)
    siblings, strangers = others & (model[:, None] == model), model[:, None] != model
    within, between = (
        alike[pairs].mean() if pairs.any() else np.nan for pairs in (siblings, strangers)
    )
    nearest = np.where(others, alike, -np.inf).argmax(axis=1)

    apart = 1 - by_model(by_model(alike, model)[1].T, model)[1]
    tree, family, cut = np.empty((0, 4)), np.ones(1, int), np.nan
    if len(models) > 1:
        tree = hierarchy.linkage(squareform(apart, checks=False), "average", optimal_ordering=True)
        near = within if siblings.any() else alike.max()
        cut = 1 - (near + between) / 2
        family = hierarchy.fcluster(tree, cut - 1e-12, "distance")
    return xr.Dataset(
        {
            "nearest_member": ("member", names[nearest]),
            "has_sibling": ("member", siblings.any(axis=1)),
            "nearest_is_sibling": ("member", model[nearest] == model),
            "within_model_f1": within,
            "between_model_f1": between,
            "family": ("model", family - 1),
            "family_cut": cut,
            "linkage": (("merge", "linkage_column"), tree),
        },
        {"member": names, "model": models},
    )


def model_tests(f1: xr.DataArray) -> xr.DataArray:
    """p-values that the models' F1 to the reference do not differ; NaN without replicates."""
    groups = [group.values for _, group in f1.groupby("member_model")]
    p_values = [np.nan, np.nan]
    if len(groups) > 1 and any(np.ptp(group) > 0 for group in groups):
        p_values = [stats.kruskal(*groups).pvalue, stats.f_oneway(*groups).pvalue]
    return xr.DataArray(p_values, {"test": ["kruskal_wallis", "anova"]})
