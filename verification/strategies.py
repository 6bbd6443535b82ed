"""Hypothesis strategies. Shapes are few, since each one compiles."""

from hypothesis import strategies as st

from netcs_jax import synthetic

N_SERIES, STEPS, TAU_MAX = 5, 200, 3
seeds = st.integers(0, 2**31 - 1)


@st.composite
def var_series(draw, n_series=N_SERIES, steps=STEPS):
    """A realisation of a random stable process, with any offset and scale."""
    seed = draw(seeds)
    process = synthetic.stable_var(
        n_series,
        TAU_MAX,
        links_per_series=draw(st.floats(0, 3)),
        memory=draw(st.sampled_from([(0.0, 0.3), (0.3, 0.7), (0.8, 0.95)])),
        seed=seed,
    )
    offset, scale = draw(st.sampled_from([(0, 1), (280, 1), (0, 1e-6), (-1e5, 1e4)]))
    return offset + scale * process.simulate(steps, seed)


scales = st.integers(-9, 9).map(lambda power: 10.0**power)
offsets = st.sampled_from([0, -3, 280])
shares = st.floats(0.05, 0.9)
