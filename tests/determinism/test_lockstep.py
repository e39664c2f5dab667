from hypothesis import given
from hypothesis import strategies as st

from pipeline.determinism.timetable import LIVE_GENERATIONS, Lockstep

timetables = st.builds(Lockstep, st.integers(1, 70).map(range), st.integers(1, 70), st.just(1))


@given(timetables, st.integers(0, 200))
def test_the_next_round_never_needs_a_rollout_that_has_no_weights(lockstep, rounds):
    assert (rounds + 1) * lockstep.sequences <= lockstep.frontier(rounds) * len(lockstep.agents)


@given(timetables, st.integers(0, 200))
def test_a_round_lets_at_most_one_generation_go(lockstep, rounds):
    assert lockstep.frontier(rounds + 1) - lockstep.frontier(rounds) in (0, lockstep.rollouts_per_generation)


@given(timetables, st.integers(0, 200))
def test_the_rollouts_that_are_not_trained_on_fit_the_ring(lockstep, rounds):
    untrained = lockstep.frontier(rounds) - lockstep.position(rounds)[0]
    assert untrained <= LIVE_GENERATIONS * lockstep.rollouts_per_generation
