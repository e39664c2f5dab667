import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict

import pipeline
from pipeline import ConfigError
from pipeline.models.connect_four import ColumnEncoder
from tests.support.running import train_inline

SPACE = Dict({"observation": Box(0, 1, (6, 7, 2), np.int8)})


def test_each_column_is_read_where_a_piece_would_land_above_that_and_in_its_empty_cells():
    torch.manual_seed(0)
    encoder = ColumnEncoder(SPACE, filters=5, column_features=4, board_features=3)
    heights = [0, 1, 2, 3, 4, 5, 6]
    board = torch.zeros(6, 7, 2)
    for column, height in enumerate(heights):
        for level in range(height):
            board[5 - level, column, torch.randint(2, ())] = 1
    planes = torch.stack([board[..., 0], board[..., 1], 1 - board.sum(-1)])
    cells = encoder.lines(planes[None])[0].relu()
    expected = []
    for column, height in enumerate(heights):
        empty = [cells[:, row, column] for row in reversed(range(6 - height))]
        landing, above, *_ = *empty, torch.zeros(5), torch.zeros(5)
        expected.append(encoder.column(torch.cat([landing, above, sum(empty, torch.zeros(5)) / 6])).relu())
    for given in (board, 3 * board - 1):
        torch.testing.assert_close(encoder({"observation": given[None]})[0, :28], torch.cat(expected))


@pytest.mark.parametrize("space", [Box(0, 1, (6, 7, 2)), Dict({"observation": Box(0, 1, (8, 8, 111))})])
def test_another_kind_of_observation_is_refused(space):
    with pytest.raises(ConfigError, match=r"model\.encoder=null"):
        ColumnEncoder(space)


@pytest.mark.parametrize("overrides", [[], ["model.encoder=null"]])
def test_the_preset_trains_with_the_encoder_and_without(overrides):
    pytest.importorskip("pettingzoo")
    small = "env.num_envs=8", "algo.batch_size=32", "total_steps=300"
    policy = pipeline.load_policy(train_inline(None, "env=connect_four", *small, *overrides).run_dir)
    assert policy.weights_version > 0
    assert any(isinstance(module, ColumnEncoder) for module in policy.model.modules()) == (not overrides)
