"""Agreement between two causal graphs (Nowack et al. 2020)."""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from netcs_jax.core.arrays import check_count, divide, shaped
from netcs_jax.core.causal.discovery import CausalGraph
from netcs_jax.core.checks import compiled
from netcs_jax.core.status import Result, first_failure, nan_unless_ok

RULES = ("published", "symmetric")


class F1Score(Result):
    """Counts are over links between different series at lags of 1 or more."""

    f1: Float[Array, "*batch"]
    true_positives: Int[Array, "*batch"]
    false_positives: Int[Array, "*batch"]
    false_negatives: Int[Array, "*batch"]
    missed: Bool[Array, "*batch series series lag"]
    """The false negatives, among the reference's links."""
    invented: Bool[Array, "*batch series series lag"]
    """The false positives, among the candidate's links."""


@compiled("tolerance", "rule")
def f1_score(
    candidate: CausalGraph, reference: CausalGraph, *, tolerance: int = 2, rule: str = "published"
) -> F1Score:
    """How well `candidate` has the links of `reference`, from 0 to 1; two empty graphs score 1.

    By the "published" rule a reference link is found if the candidate has a link within
    ±`tolerance` lags, lag 0 included, and a statistic of the same sign at the reference's own lag.
    A candidate link is false unless the reference has one at exactly that lag, and
    F1 = 2TP / (2TP + FP + FN). A link one lag off is thus both a hit and a false alarm.

    By the "symmetric" rule a link of either graph is matched if the other has a link of the same
    sign within the tolerance, and F1 is the harmonic mean of the two matched shares. Use it for
    PCMCI+, which has no statistic at the lags that it drops. Static: `tolerance`, `rule`.
    """
    check_count("tolerance", tolerance, 0)
    if rule not in RULES:
        raise ValueError(f"rule must be one of {RULES}, not {rule!r}")
    theirs = shaped("reference", reference.links, bool, source=None, target=None, lag=None)
    n_series, _, n_lags = theirs.shape
    ours = shaped("candidate", candidate.links, bool, source=n_series, target=n_series, lag=n_lags)
    scored = ~jnp.eye(n_series, dtype=bool)[:, :, None] & (jnp.arange(n_lags) > 0)[None, None, :]
    our_sign, their_sign = jnp.sign(candidate.val_matrix), jnp.sign(reference.val_matrix)

    def nearby(links: Array) -> Array:
        padded = jnp.pad(links, ((0, 0), (0, 0), (tolerance, tolerance)))
        return jnp.stack([padded[:, :, at : at + n_lags] for at in range(2 * tolerance + 1)]).any(
            axis=0
        )

    def matched(sign: Array, links: Array, signs: Array) -> Array:
        return jnp.where(sign > 0, nearby(links & (signs > 0)), nearby(links & (signs < 0)))

    if rule == "published":
        found, confirmed = nearby(ours) & (our_sign == their_sign), theirs
    else:
        found, confirmed = (
            matched(their_sign, ours, our_sign),
            matched(our_sign, theirs, their_sign),
        )
    missed, invented = scored & theirs & ~found, scored & ours & ~confirmed
    counts = jnp.sum(scored & theirs & found), invented.sum(), missed.sum()
    hits, false_alarms, misses = (count.astype(float) for count in counts)
    if rule == "published":
        f1 = divide(2 * hits, 2 * hits + false_alarms + misses)
    else:
        claimed = jnp.sum(scored & ours, dtype=float)
        precision, recall = divide(claimed - false_alarms, claimed), divide(hits, hits + misses)
        f1 = divide(2 * precision * recall, precision + recall)
    status = first_failure(candidate.status, reference.status)
    f1 = nan_unless_ok(status, jnp.where(jnp.any(scored & (ours | theirs)), f1, 1))
    return F1Score(status, f1, *counts, missed, invented)


def d_f1(
    candidate: CausalGraph, reference: CausalGraph, *, tolerance: int = 2, rule: str = "published"
) -> Float[Array, ""]:
    """The distance 1 − F1 of two graphs; NaN if either failed."""
    return 1 - f1_score(candidate, reference, tolerance=tolerance, rule=rule).f1


@compiled("tolerance", "rule")
def pairwise_f1(
    candidates: CausalGraph, references: CausalGraph, *, tolerance: int = 2, rule: str = "published"
) -> Float[Array, "candidate reference"]:
    """F1 of each of a batch of graphs against each of another, one row at a time."""

    def row(candidate: CausalGraph) -> Array:
        return jax.vmap(partial(f1_score, candidate, tolerance=tolerance, rule=rule))(references).f1

    return jax.lax.map(row, candidates)
