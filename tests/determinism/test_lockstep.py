from hypothesis import given
from hypothesis import strategies as st

from pipeline.determinism.timetable import LIVE_GENERATIONS, Timetable

timetables = st.builds(Timetable, st.integers(1, 70).map(range), st.integers(1, 70), st.just(1))


@given(timetables, st.integers(0, 200))
def test_the_next_round_never_needs_a_rollout_that_has_no_weights(timetable, rounds):
    assert (rounds + 1) * timetable.sequences <= timetable.frontier(rounds) * len(timetable.agents)


@given(timetables, st.integers(0, 200))
def test_a_round_lets_at_most_one_generation_go(timetable, rounds):
    assert timetable.frontier(rounds + 1) - timetable.frontier(rounds) in (0, timetable.rollouts_per_generation)


@given(timetables, st.integers(0, 200))
def test_the_rollouts_that_are_not_trained_on_fit_the_ring(timetable, rounds):
    untrained = timetable.frontier(rounds) - timetable.position(rounds)[0]
    assert untrained <= LIVE_GENERATIONS * timetable.rollouts_per_generation
