"""An encoder for Connect Four, whose weights are shared among the columns."""

import torch
from gymnasium import Space
from gymnasium.spaces import Dict
from torch import Tensor, nn
from torch.nn.functional import pad

from pipeline.errors import ConfigError
from pipeline.models.kernels import Linear
from pipeline.models.layers import initialized

_KERNEL = 7  # it covers every line of four through its centre
_PLANES = 3  # own, the opponent's and empty cells, so that only the padding is all zeros
_VIEWS = 3  # of a column: where a piece would land, the cell above that, and all its empty cells


class ColumnEncoder(nn.Module):
    """Describes each column by the lines through its empty cells, and adds features of the whole board."""

    recordable = True

    def __init__(
        self, observation_space: Space, filters: int = 64, column_features: int = 32, board_features: int = 128
    ) -> None:
        super().__init__()
        board = observation_space.spaces.get("observation") if isinstance(observation_space, Dict) else None
        if board is None or board.shape is None or board.shape[2:] != (2,):
            raise ConfigError(
                "ColumnEncoder needs a Dict whose `observation` has the shape [rows, columns, 2], and the space is "
                f"{observation_space}. Set model.encoder=null for the built-in encoder."
            )
        columns = board.shape[1]
        self.lines = initialized(nn.Conv2d(_PLANES, filters, _KERNEL, padding=_KERNEL // 2))
        self.column = initialized(Linear(_VIEWS * filters, column_features))
        self.board = initialized(Linear(columns * column_features, board_features))

    def forward(self, observation: dict[str, Tensor]) -> Tensor:
        # The comparison undoes any standardisation.
        pieces = (observation["observation"] > 0).float()  # [B, rows, columns, 2], with the top row first
        empty = 1 - pieces.sum(-1, keepdim=True)
        planes = torch.cat([pieces, empty], dim=-1).permute(0, 3, 1, 2)
        cells = self.lines(planes).permute(0, 2, 3, 1).relu()  # [B, rows, columns, filters]
        landing = empty - _moved_up(empty)
        views = landing, _moved_up(landing), empty / empty.shape[1]
        seen = torch.cat([(cells * view).sum(1) for view in views], dim=-1)  # [B, columns, 3 x filters]
        columns = self.column(seen).relu().flatten(1)
        return torch.cat([columns, self.board(columns).relu_()], dim=1)


def _moved_up(plane: Tensor) -> Tensor:
    """Move a plane, [B, rows, columns, 1], up by one row, and fill the lowest with zeros."""
    return pad(plane[:, 1:], (0, 0, 0, 0, 0, 1))
