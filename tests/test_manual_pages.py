"""The manual's links resolve, its commands compose, and its generated page is up to date."""

import re

import pytest
import settings_page

from pipeline.config.hydra import settings
from pipeline.config.hydra.command_line import split_command
from pipeline.config.hydra.grammar import parse_overrides, search_path_override
from tests.support import manual
from tests.support.running import ROOT

BATCH_SCRIPT = re.compile(r"tools/slurm/\w+\.sbatch")


def prose_of(path):
    return manual.CODE_BLOCK.sub("", path.read_text())


def anchors_of(path):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)$", prose_of(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(path):
    """The file and the anchor of each link within the project."""
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(path)):
        name, _, anchor = target.partition("#")
        yield (path.parent / name).resolve() if name else path, anchor


def training_arguments():
    """Of each `pipeline train`, be it after `torchrun` or inside a batch script."""
    for words in manual.commands(manual.PAGES):
        for place, word in enumerate(words):
            if words[place - 1 : place + 1] == ["pipeline", "train"] or BATCH_SCRIPT.fullmatch(word):
                yield words[place + 1 :]


def first_job(overrides):
    """The overrides of one job of a sweep, without those for the sweeper and the launcher."""
    for override in parse_overrides(overrides):
        key = override.get_key_element()
        if re.match(r"hydra[./](sweeper|launcher)", key):
            continue
        if override.is_interval_sweep():
            yield f"{key}={override.value().start}"
        elif override.is_sweep_override():
            yield f"{key}={next(override.sweep_string_iterator())}"
        else:
            yield override.input_line


def test_the_page_of_settings_is_up_to_date():
    assert settings_page.PAGE.read_text() == settings_page.page(), "Run: python tools/settings_page.py"


def test_every_link_and_anchor_resolves():
    broken = [
        f"{path.name}: {target.name}#{anchor}"
        for path in manual.PAGES
        for target, anchor in links_of(path)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_the_readme_lists_every_page():
    assert set(ROOT.glob("docs/*.md")) <= {target for target, _ in links_of(ROOT / "README.md")}


def test_every_setting_that_the_manual_names_exists():
    known = set(re.findall(r"^\| `([\w.]+)`", settings_page.page(), re.MULTILINE))
    key = re.compile(r"`'?\+?((?:algo|model|topology|recovery|snapshots)\.[a-z_]+)(?![\w(])")
    named = {name for path in manual.PAGES for name in key.findall(prose_of(path))}
    assert named - known == set()


@pytest.mark.parametrize("arguments", sorted(set(map(tuple, training_arguments()))), ids=" ".join)
def test_a_training_command_gives_valid_settings(arguments):
    manual.save_files(manual.PAGES)
    command = split_command(list(arguments))
    overrides = list(first_job(command.overrides)) if command.is_sweep else command.overrides
    if command.config_dir:
        overrides.append(search_path_override(command.config_dir))
    composed = settings.compose_settings(overrides)
    settings.job_config(composed, composed.hydra)
