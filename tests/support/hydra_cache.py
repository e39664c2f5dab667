"""Caches inside Hydra and OmegaConf, for a process that composes many configurations.

Only parsers are cached, by the whole of their input. Every file is still read, and every configuration composed.
"""

import copy
import functools
import pickle

import omegaconf._utils
import omegaconf.base
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

_load = OmegaConf.load
_parse_rule = OverridesParser.parse_rule
_parse_interpolation = functools.cache(omegaconf.base.parse)
_files: dict[str, bytes] = {}
_overrides: dict[tuple[str, str], object] = {}


def install() -> None:
    omegaconf.base.parse = _parse_interpolation
    omegaconf._utils.parse = _parse_interpolation
    OmegaConf.load = staticmethod(_load_once)
    OverridesParser.parse_rule = _parse_rule_once
    # Hydra copies its whole store for each composition, and then copies again each entry that it loads.
    ConfigStore.__deepcopy__ = lambda store, _: store


def _load_once(file):
    if not hasattr(file, "seek"):
        return _load(file)
    start = file.tell()
    text = file.read()
    if text not in _files:
        file.seek(start)
        _files[text] = pickle.dumps(_load(file))
    return pickle.loads(_files[text])


def _parse_rule_once(parser, text, rule_name):
    if "shuffle" in text:  # the one function of the grammar that gives another result each time
        return _parse_rule(parser, text, rule_name)
    if (text, rule_name) not in _overrides:
        _overrides[text, rule_name] = _parse_rule(parser, text, rule_name)
    return copy.deepcopy(_overrides[text, rule_name])
