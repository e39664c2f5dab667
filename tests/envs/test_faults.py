import pickle

from pipeline.envs.faults import Fault


def test_a_fault_keeps_its_environment_and_its_words_on_the_way_from_a_worker():
    arrived = pickle.loads(pickle.dumps(Fault(3, "reward is nan.")))
    assert (type(arrived), arrived.index, str(arrived)) == (Fault, 3, "reward is nan.")
