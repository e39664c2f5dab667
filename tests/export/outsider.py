"""Plays recorded episodes through an exported file, knowing only its metadata: `outsider.py NAME...`."""

import json
import pickle
import sys
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import onnxruntime


def play(session, episodes):
    """Side by side, as one batch. Gives the outputs of each step."""
    ports = json.loads(session.get_modelmeta().custom_metadata_map["pipeline"])
    names, outputs = [port["name"] for port in ports["outputs"]], []
    for steps in zip(*episodes, strict=True):
        feed = {}
        for port in ports["inputs"]:
            if port["role"] != "state":
                rows = [reduce(getitem, port["path"], step[port["role"]]) for step in steps]
            else:
                rows = outputs[-1][f"next_{port['name']}"] if outputs else np.zeros((len(steps), *port["shape"]))
            feed[port["name"]] = np.array(rows, port["dtype"])
        outputs.append(dict(zip(names, session.run(names, feed), strict=True)))
    return outputs


for name in sys.argv[1:]:
    session = onnxruntime.InferenceSession(f"{name}.onnx")
    episodes = pickle.loads(Path(f"{name}.episodes").read_bytes())
    Path(f"{name}.played").write_bytes(
        pickle.dumps({"all": play(session, episodes), "one": play(session, episodes[:1])})
    )
assert not {"pipeline", "torch"} & set(sys.modules)
