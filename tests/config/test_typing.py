"""Overrides and files as people type and save them."""

import re
from pathlib import Path

import pytest

from pipeline import ConfigError
from pipeline.callbacks import CallbackList
from pipeline.config.compose import compose
from pipeline.config.hydra.command_line import split_command
from pipeline.config.hydra.grammar import parse_overrides, quote_text, search_path_override
from pipeline.config.yaml_file import read_yaml
from tests.support.running import INLINE, command, summary_of, train_inline

CLEAN = """# @package _global_
env:
  id: "Acrobot-v1"  # l'été
  log_keys: ['a', 'b']
algo:
  lr: 3E-4
total_steps: 1e6
target_return: -100
"""
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "tabs": CLEAN.replace("  ", "\t").replace(": ", ":\t").encode(),
    "non-breaking spaces": CLEAN.replace(" ", "\xa0").encode(),
    "curly quotes": re.sub(r"'(\w)'", "\u2018\\1\u2019", re.sub('"(.*)"', "\u201c\\1\u201d", CLEAN)).encode(),
    "long minus": CLEAN.replace("-", "\u2212").replace("\u2212v1", "-v1").encode(),
}
PATHS = ["my runs/a b", "lr=1,seed=2", "a,b", "résumé", "it's (new)", "[old] a&b", "a\\é\\"]


def load(content):
    (path := Path("own.yaml")).write_bytes(content)
    return read_yaml(path)[1]


def own_preset(content, folder="mes réglages, v=2"):
    Path(folder, "env").mkdir(parents=True)
    Path(folder, "env/own.yaml").write_bytes(content)
    return folder


def test_numbers_may_have_exponents_and_underscores():
    config, _ = compose(["total_steps=1e6", "algo.schedule_steps=1_000_000", "algo.lr=3E-4"])
    assert repr((config.total_steps, config.algo.schedule_steps, config.algo.lr)) == "(1000000, 1000000, 0.0003)"


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(form):
    assert load(SAVED[form]) == load(CLEAN.encode())


@pytest.mark.parametrize(
    ("written", "text"),
    [
        ('"\u201ca\u201d,\xa0\tb"', "\u201ca\u201d,\xa0\tb"),
        ("|\n  a\tb \u22121\n  \t\u201cc\u201d\n  \xa0d", "a\tb \u22121\n\t\u201cc\u201d\n\xa0d"),
        *[
            (text, text)
            for text in (
                "Pick up the \u201cred key\u201d, then stop",
                "\u201cRed\u201d, then \u201cblue\u201d",
                "\u2018Red\u2019 first",
                "l\u2019a \u201cb\u201d c",
                "Note:\xa0go 10\xa0m, to x \u2212 1",
            )
        ],
    ],
)
def test_text_stays_as_it_is(written, text):
    assert load(f"env:\n name: a\nprompt: {written}".encode()).prompt == text


@pytest.mark.parametrize(
    ("content", "meant"),
    [
        ("a:\n\xa0\xa0b: 1", {"a": {"b": 1}}),
        ("a:\n  b:\xa01", {"a": {"b": 1}}),
        ("a: 1\nb:\xa02\nc: 3", {"a": 1, "b": 2, "c": 3}),
        ("a\xa0: 1", {"a": 1}),
        ("a: {b:\xa01}", {"a": {"b": 1}}),
        ("a: [b,\xa0c]", {"a": ["b", "c"]}),
        ("a:\n  -\xa0b", {"a": ["b"]}),
        ("a: 1\xa0# one", {"a": 1}),
        ("\u200ba: 1", {"a": 1}),
        ("a: [\u201cb, c\u201d]", {"a": ["b, c"]}),
        ("a:\t'\t'\nb: the \u201cred key\u201d, x \u22121", {"a": "\t", "b": "the \u201cred key\u201d, x \u22121"}),
    ],
)
def test_pasted_syntax_is_read_as_it_was_meant(content, meant):
    assert load(content.encode()) == meant


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("a:\n  b: 1\n\tc: 2", 3, "tab"),
        ("a:\xa01\nb: |\n  \tc", 1, "non-breaking"),
        ("a: \u201cb", 1, "curly"),
        ("a: \u22121\nb: |\n  \u22121", 1, "long minus"),
    ],
)
def test_spoilt_syntax_whose_meaning_would_be_a_guess_is_refused_with_its_place_and_cause(content, line, cause):
    with pytest.raises(ConfigError, match=rf"(?s)own\.yaml, line {line}: .*Replace .*{cause}"):
        load(content.encode())


@pytest.mark.parametrize("start", ["\ufeff", "---\n"])
def test_the_package_line_counts_after_a_byte_order_mark_or_a_document_marker(start):
    config, _ = compose([f"hydra.searchpath=['{own_preset((start + CLEAN).encode())}']", "env=own"])
    assert (config.env.id, config.algo.lr, config.total_steps) == ("Acrobot-v1", 3e-4, 1_000_000)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"a: 1\nb: [1, 2\nc: 3", "line 2: while parsing a flow sequence"),
        (b"a: 1\n  b: 2", "line 2: mapping values"),
        (b"a: 1\na: 2", "line 2: .*duplicate key a"),
        (b'a: "C:\\my"', "line 1: .*single quotes"),
        ("a: 1\nb: é".encode("cp1252"), "line 2: .*UTF-8"),
        (b"a: 1\n\x1a", "line 2: .*control character"),
        (b"a: ${b", "a: "),
    ],
)
def test_a_broken_file_is_refused_with_its_place_and_cause(content, said):
    with pytest.raises(ConfigError, match=rf"(?s)own\.yaml[,:] {said}"):
        load(content)


@pytest.mark.parametrize("sweeping", [False, True])
@pytest.mark.parametrize("key", ["hydra.run.dir", "hydra.sweep.dir", "init_from"])
def test_a_path_needs_no_inner_quotes(key, sweeping):
    for path in PATHS:
        Path(path).mkdir(parents=True)
    parsed = parse_overrides(quote_text([f"{key}={path}" for path in PATHS], sweeping))
    assert [entry.value() for entry in parsed] == PATHS


@pytest.mark.parametrize("folder", ['it\'s "new", été', "a\\b"])
def test_the_config_dir_of_eval_and_doctor_may_have_any_name(folder):
    config, _ = compose([search_path_override(own_preset(CLEAN.encode(), folder)), "env=own"])
    assert config.env.id == "Acrobot-v1"


def test_a_sweep_may_start_from_the_jobs_of_another():
    jobs = ["é/lr=1,seed=0", "é/lr=1,seed=1"]
    for job in jobs:
        Path(job).mkdir(parents=True)
    (entry,) = parse_overrides(quote_text([f"init_from={','.join(jobs)}"], is_sweep=True))
    assert [choice.text for choice in entry.value().list] == jobs


def test_what_hydra_can_read_is_not_respelt():
    overrides = ["init_from=a,b", "init_from='a,b'", "init_from=choice(a,b)", "seed=1,2", "hydra.run.dir=a b/${seed}"]
    assert quote_text(overrides, is_sweep=True) == overrides


def test_other_text_may_have_accents_and_a_home_folder():
    config, _ = compose(["+env.kwargs.name=Zoë", "+env.kwargs.map=~/cartes (1)/a=b"])
    assert config.env.kwargs == {"name": "Zoë", "map": f"{Path.home()}/cartes (1)/a=b"}


def test_flags_may_come_between_overrides():
    given = split_command(["seed=1,2", "-m", "env=mpe", "--cfg", "job"])
    assert (given.overrides, given.flags) == (["seed=1,2", "env=mpe"], ["-m", "--cfg", "job"])


@pytest.mark.parametrize(
    ("override", "said"),
    [
        ("lr=3E-4", "lr is not a setting, so it cannot be 3E-4. Did you mean algo.lr?"),
        ("+learning_rate=0.1", "Did you mean algo.lr?"),
        ("modle=lstm", "Did you mean model?"),
        ("env=Pendulum-v1", "env.id=Pendulum-v1"),
        ("env.kwargs.level=3", "+env.kwargs.level=3"),
        ("policies.prey.algo.lr=0.1", "+policies.prey.algo.lr=0.1"),
        ("algo.kwargs.final_epsilon=0.1", "+algo.kwargs.final_epsilon=0.1"),
        ("callbacks.eval.args.eval_freq=5", "+callbacks=eval"),
        ("total_steps=1,000,000", "1_000_000"),
        ("model.hidden=[64,", "put the whole argument in quotes"),
        ("seed=\u201c1\u201d", "curly quotes"),
        ("hydra.run.dir=${nothing}", "hydra.run.dir=${nothing}: "),
    ],
)
def test_a_mistake_gets_its_cure(override, said):
    with pytest.raises(ConfigError, match=re.escape(said)):
        compose([override])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [("env=own", "own.yaml, line 2"), ("-m lr=1,2", "algo.lr"), ("--lr 1", "algo.lr=3e-4")],
)
def test_the_command_says_a_mistake_without_a_traceback(arguments, said):
    done = command("train", "--config-dir", own_preset(b"a: 1\n  b: 2"), *arguments.split())
    assert (done.returncode, done.stderr[:7], "Traceback" in done.stderr) == (1, "Error: ", False)
    assert said in done.stderr


def test_ones_own_exception_keeps_its_traceback_though_hydra_raises_that_kind_too():
    Path("own.py").write_text("raise ValueError('my mistake')")
    done = command("train", "--config-dir", ".", "env=gym", "env.factory=own:make")
    assert re.search(r'(?s)Traceback.*own.py", line 1.*ValueError: my mistake', done.stderr)


def test_a_sweep_runs_with_awkward_names_everywhere(monkeypatch):
    (here := Path("dossier d'été, n=1").absolute()).mkdir()
    monkeypatch.chdir(here)
    first = train_inline(None, "env=gym", "env.id=Acrobot-v1", "callbacks=[]", run_dir="première, lr=1")
    own = "--config-dir", own_preset(SAVED["utf-16"]), "env=own", "env.log_keys=[]", "callbacks=[]"
    done = command("train", *own, "-m", *INLINE, f"init_from={first.run_dir}", "hydra.sweep.dir=été, a=b")
    assert done.returncode == 0, done.stderr
    assert [summary_of(job.parent)["status"] for job in Path("été, a=b").glob("*/summary.json")] == ["finished"]


def test_callbacks_that_are_nested_too_deeply_are_refused_at_once():
    instances, specification, itself = CallbackList([]), [], []
    itself.append(itself)
    for _ in range(2000):
        instances = CallbackList([instances])
        specification = {"id": "EveryNTimesteps", "args": {"n_steps": 1, "callbacks": specification}}
    for callbacks in (instances, specification, itself):
        with pytest.raises(ConfigError, match="64 levels"):
            train_inline(callbacks=callbacks, run_dir="run")
    assert not Path("run").exists()
