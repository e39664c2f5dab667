"""Shortcuts inside Hydra and OmegaConf, for a process that composes many configurations.

Parsing and merging are cached by the whole of their input, and copies that nothing reads are left out. Hydra still
finds and reads every file, and applies every override.
"""

import copy
import functools
import pickle
from collections import defaultdict

import omegaconf._utils
import omegaconf.base
from hydra._internal import defaults_list
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import OmegaConf

_interpolation_map = defaults_list._create_interpolation_map
_load = OmegaConf.load
_merge = ConfigLoaderImpl._compose_config_from_defaults_list
_parse_rule = OverridesParser.parse_rule
_parse_interpolation = functools.cache(omegaconf.base.parse)
_files: dict[str, bytes] = {}
_merged: dict[str, bytes] = {}
_overrides: dict[tuple[str, str], object] = {}


def install() -> None:
    omegaconf.base.parse = _parse_interpolation
    omegaconf._utils.parse = _parse_interpolation
    OmegaConf.load = staticmethod(_load_once)
    OverridesParser.parse_rule = _parse_rule_once
    ConfigLoaderImpl._compose_config_from_defaults_list = _merge_once
    # Hydra copies its whole store for each composition, and then copies again each entry that it loads.
    ConfigStore.__deepcopy__ = lambda store, _: store
    omegaconf.base.Metadata.__deepcopy__ = _copy_metadata
    defaults_list._create_interpolation_map = _interpolation_map_if_used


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


def _merge_once(loader, defaults, repo):
    files = [repo.load_config(config_path=default.config_path) for default in defaults]
    key = repr([(vars(default), file and vars(file)) for default, file in zip(defaults, files, strict=True)])
    if key not in _merged:
        _merged[key] = pickle.dumps(_merge(loader, defaults, repo))
    return pickle.loads(_merged[key])


def _copy_metadata(metadata, memo):
    """Copy the two fields that can change. The others are types, keys and booleans."""
    result = object.__new__(type(metadata))
    vars(result).update(vars(metadata))
    result.flags = dict(metadata.flags)
    result.resolver_cache = (
        copy.deepcopy(metadata.resolver_cache, memo) if metadata.resolver_cache else defaultdict(dict)
    )
    return result


def _interpolation_map_if_used(overrides, defaults, self_added):
    """Hydra builds one for every file, and reads it only where an entry of `defaults` is an interpolation."""
    if any(entry.is_interpolation() for entry in defaults):
        return _interpolation_map(overrides, defaults, self_added)
    return None
