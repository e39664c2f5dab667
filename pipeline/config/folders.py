"""A name that submitit jobs queued by release 0.1.0 unpickle. New code uses `pipeline.config.hydra.sources`."""

from pipeline.config.hydra.sources import YamlFolder

_Folder = YamlFolder
