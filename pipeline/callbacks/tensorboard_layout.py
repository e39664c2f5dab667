"""The groups of charts in TensorBoard's Custom Scalars tab."""

from typing import Any

# By group and title, the pattern of the tags that a chart shows. A role's tag is drawn beside the run's.
_CHARTS = {
    "Returns": {"Training": "mean_return", "Evaluation": "episode_reward", "Episode length": "episode_length"},
    "Policy": {"Entropy": "entropy", "KL": "approx_kl", "Clip fraction": "clip_fraction", "Loss": "policy_loss"},
    "Critic": {"Explained variance": "explained_variance", "Loss": "(value|q)_loss", "Mean Q": "q"},
    "Optimiser": {"Learning rate": "lr", "Gradient norm": "grad_norm", "Policy lag": "policy_lag(_max)?"},
    "Speed": {"Steps a second": "steps_per_second", "Busy shares": "(actor|predictor|learner)_busy"},
}


def layout_summary() -> Any:
    # TensorBoard's own function for this imports TensorFlow.
    from tensorboard.compat.proto.summary_pb2 import Summary
    from tensorboard.plugins.custom_scalar import layout_pb2, metadata
    from tensorboard.util.tensor_util import make_tensor_proto

    layout = layout_pb2.Layout()
    for group, charts in _CHARTS.items():
        category = layout.category.add(title=group)
        for title, pattern in charts.items():
            category.chart.add(title=title).multiline.tag.append(f"^(Eval/)?(roles/.+/)?{pattern}$")
    summary = Summary()
    tensor = make_tensor_proto(layout.SerializeToString())
    summary.value.add(tag=metadata.CONFIG_SUMMARY_TAG, metadata=metadata.create_summary_metadata(), tensor=tensor)
    return summary
