"""Run folders with chosen contents, written by the product's own writers; and reading a page back."""

import csv
import json
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path

from omegaconf import OmegaConf

from pipeline.cli.report import main
from pipeline.config.schema import AlgoConfig, Config, EnvConfig, ModelConfig
from pipeline.report.study import read_study
from pipeline.runs.episodes import EpisodeLog, Episodes
from pipeline.runs.folder import RunFolder
from pipeline.runs.log_file import LogFile
from pipeline.runs.summary import Result

SPEEDS = {"steps_per_second": 1000, "policy_lag": 2, "actor_busy": 0.9, "predictor_busy": 0.2, "learner_busy": 0.4}


def write_run(path, levels=(1.0, 2.0), seed=0, lr=1e-3, kwargs=None, env="Maze-v0", cell="", model=None, **ending):
    """Each level is a second of 1,000 steps, in which 100 episodes end with that return."""
    folder = RunFolder(Path(path))
    config = Config(env=EnvConfig(id=env, kwargs=kwargs or {}), algo=AlgoConfig(lr=lr), seed=seed)
    config.model = ModelConfig(**model or {})
    folder.begin(config, resuming=False)
    with closing(LogFile(folder.episodes)) as file:
        log = EpisodeLog(file, ["note"])
        for second, level in enumerate(levels, start=1):
            log.add(Episodes([0] * 100, [level] * 100, [10] * 100, {"note": [cell] * 100}), 1000 * second, second)
            add_metrics(path, steps=1000 * second, seconds=second, **SPEEDS)
    if (ending := {"status": "finished"} | ending)["status"]:
        totals = {"steps": 1000 * len(levels), "seconds": len(levels), "episodes": log.count}
        Result(folder.path, mean_return=log.mean_return, **totals, **ending).write()
    return folder


def configure(folder, **settings):
    """Change a stored run's settings, by dotted key."""
    config = OmegaConf.load(folder.config)
    for key, value in settings.items():
        OmegaConf.update(config, key, value)
    OmegaConf.save(config, folder.config)


def add_metrics(path, **row):
    append(RunFolder(Path(path)).metrics, json.dumps(row) + "\n")


def append(path, text):
    with path.open("a") as file:
        file.write(text)


def report(*paths):
    main([*map(str, paths), "--out", "page.html"])
    return Page(Path("page.html").read_text())


def table(*arguments):
    """The rows of the report as CSV."""
    main([*arguments, "--out", "table.csv"])
    with Path("table.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def study(*paths):
    return read_study(list(map(Path, paths)), [], {}, None)


class Page(HTMLParser):
    """Its visible `text`, its `tags`, its `charts` by title, and its `tables` as lists of rows by class."""

    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.charts, self.tables = source, [], {}, {}
        self._words, self._inside, self._cell = [], None, None
        self.feed(source)
        self.text = " ".join("".join(self._words).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        attributes = dict(attributes)
        self._inside = attributes.get("type", tag)
        if tag == "table":
            self._rows = self.tables.setdefault(attributes.get("class"), [])
        elif tag == "tr":
            self._cells = {}
        elif tag == "thead":
            self._headings = []
        elif tag in ("th", "td"):
            self._cell = len(self._words)

    def handle_endtag(self, tag):
        self._inside = None
        content = " ".join("".join(self._words[self._cell :]).split()) if tag in ("th", "td") else None
        if tag == "th":
            self._headings.append(content)
        elif tag == "td":
            self._cells[self._headings[len(self._cells)]] = content
        elif tag == "tr" and self._cells:
            self._rows.append(self._cells)

    def handle_data(self, data):
        if self._inside == "span":
            self._caption = data
        if self._inside == "application/json":
            self.charts[self._caption] = json.loads(data)
        elif self._inside not in ("script", "style"):
            self._words.append(data)

    def column(self, table, heading):
        return [row[heading] for row in self.tables[table]]

    def lines(self, title="Return by steps", dash="solid"):
        """The groups' means, by name."""
        drawn = (trace for trace in self.charts[title]["data"] if "fill" not in trace and "isOneRun" not in trace)
        return {
            each["name"]: dict(zip(each["x"], each["y"], strict=True)) for each in drawn if each["line"]["dash"] == dash
        }
