"""What is said of a setting or an option that does not exist."""

import re

import pytest

from pipeline import ConfigError
from pipeline.config import other_names
from pipeline.config.compose import compose
from pipeline.config.keys import _known_keys, explain_unknown
from pipeline.config.presets import options_of


def said_of(override):
    with pytest.raises(ConfigError) as refusal:
        compose([override])
    return str(refusal.value)


@pytest.mark.parametrize("override", ["+use_sde=true", "algo.kl_coef=1", "algo=td3", "model=lru", "callbacks=[her]"])
def test_what_we_lack_is_called_unsupported_without_a_guess(override):
    said = said_of(override)
    assert "unsupported" in said
    assert "Did you mean" not in said


@pytest.mark.parametrize(
    ("override", "meant"),
    [("algo=PPO", "appo"), ("model=MlpPolicy", "feedforward"), ("model=lsmt", "lstm"), ("n_epochs=4", "algo.epochs")],
)
def test_another_trainers_name_or_a_misspelling_gets_ours(override, meant):
    assert f"Did you mean {meant}?" in said_of(override)


def test_a_shared_section_or_a_few_shared_letters_make_no_guess():
    for key in ("model.dropout", "algo.target_kl_coefficient", "model.layer_norm", "algo.beta", "model.action_repeat"):
        assert "unsupported" in explain_unknown(key, 1)


def test_every_name_that_is_offered_exists_and_none_that_is_mapped_does():
    known = _known_keys()
    for offer in other_names.SETTINGS.values():
        keys = [re.match(r"[\w.]+", offer)[0], *re.findall(r"\b(?:model|algo|env)\.\w+", offer)]
        assert all(key in known or key.split(".")[1] in options_of("callbacks") for key in keys), offer
    ours = {key.rpartition(".")[2] for key in known if key != "snapshots.envs"}
    assert not ours & {*other_names.SETTINGS, *other_names.UNSUPPORTED_SETTINGS}
    for group, offers in (*other_names.OPTIONS.items(), *other_names.RELATED_OPTIONS.items()):
        assert {offer.split()[0] for offer in offers.values()} <= set(options_of(group))
