import json

import pytest
from benchmark import report
from benchmark.arithmetic import UNSOLVED, Episode, Progress, iteration_progress, rate, solve_time, spread
from benchmark.logs import whole_lines
from benchmark.measure import Bound, Solve, Speed
from benchmark.ours import metrics_progress
from benchmark.own_metrics import OWN_METRICS
from benchmark.rounds import BOUND, Results
from benchmark.tuning import PoolSizes, has_settled
from benchmark.workloads import WORKLOADS


def episodes(*scores):
    return [Episode(seconds, score) for seconds, score in enumerate(scores, start=1)]


def speeds(*rates):
    return [Speed(value, pss_mib=100, first_step_seconds=2, other_load=0) for value in rates]


def row(markdown, first_cell):
    line = next(line for line in markdown.splitlines() if line.startswith(f"| {first_cell} "))
    return [cell.strip() for cell in line.split("|")[2:-1]]


def test_an_unfinished_burst_of_updates_does_not_raise_the_rate():
    progress = iteration_progress([0.9, 1.0, 1.9, 2.0, 2.1], updates_per_iteration=2, batch_size=100)
    assert progress == [Progress(1.0, 200), Progress(2.0, 400)]
    assert rate(progress[0], progress[-1]) == 200


def test_our_progress_is_timed_at_the_update_and_skips_rows_written_while_waiting():
    rows = [
        {"steps": 0, "seconds": 1.0, "update_seconds": None},
        {"steps": 1024, "seconds": 2.0, "update_seconds": 1.5},
        {"steps": 1024, "seconds": 3.0, "update_seconds": 1.5},
        {"steps": 2048, "seconds": 4.0, "update_seconds": 3.5},
    ]
    assert metrics_progress([json.dumps(row) for row in rows]) == [Progress(1.5, 1024), Progress(3.5, 2048)]


def test_a_half_written_line_is_not_read(tmp_path):
    path = tmp_path / "updates.log"
    assert whole_lines(path) == []
    path.write_text("1.5\n2.")
    assert whole_lines(path) == ["1.5"]


def test_solved_when_the_latest_episodes_first_average_the_target():
    assert solve_time(episodes(0, 8, 12, 20), target=10, window=2) == 3


def test_too_few_episodes_solve_nothing_however_good():
    assert solve_time(episodes(500, 500), target=10, window=3) == UNSOLVED


@pytest.mark.parametrize(
    ("times", "median"),
    [([10, 20, UNSOLVED], 20), ([10, UNSOLVED, UNSOLVED], UNSOLVED), ([10, UNSOLVED], UNSOLVED)],
)
def test_unsolved_runs_count_in_the_median(times, median):
    assert spread(times) == (median, 10, UNSOLVED)


@pytest.mark.parametrize(
    ("times", "peer_times", "text"),
    [
        ([10], [30], "3.00x"),
        ([10], [UNSOLVED], "over 10.00x"),
        ([10, 10], [20, UNSOLVED], "over 6.00x"),
        ([UNSOLVED], [50], "under 0.50x"),
        ([UNSOLVED], [UNSOLVED], ""),
    ],
)
def test_the_cap_limits_a_ratio_with_an_unsolved_median(times, peer_times, text):
    assert report.speed_up(times, peer_times, cap_s=100) == text


def test_ratios_are_taken_within_rounds_against_the_faster_peer():
    runs = {
        "pipeline": speeds(200, 600, 400),
        "slow": speeds(10, 10, 10),
        "fast": speeds(100, 200, 100),
        BOUND: [Bound(1e-3, 2e-4, 8e-4, cores=2, steps_per_second=1000, other_load=0)] * 3,
    }
    text = report.markdown(Results(WORKLOADS["W1"], runs), cap_s=100)
    assert row(text, "pipeline") == [
        "400 (200 to 600)",
        "3.00x (2.00x to 4.00x)",
        "40% (20% to 60%)",
        "100",
        "2.0",
    ]
    assert row(text, "1,000") == ["2", "1,000.0", "200.0", "800.0"]


def test_an_unsolved_run_is_shown_and_is_null_in_json():
    results = Results(WORKLOADS["L1"], {"pipeline": [Solve(seconds, 0) for seconds in (8, UNSOLVED, 9)]})
    assert row(report.markdown(results, cap_s=100), "pipeline") == ["9.0 (8.0 to unsolved)", "2 of 3"]
    assert [run["seconds"] for run in report.plain_data(results)["runs"]["pipeline"]] == [8, None, 9]


def test_a_metric_of_our_own_is_shown_with_its_range():
    metric = OWN_METRICS["D1"]
    text = report.metric_markdown(metric.title, metric.label, [0.9, 0.8, 0.85], metric.template)
    assert text == "### deterministic=true on W1\n\nOf the normal speed: 85% (80% to 90%)"


def test_the_neighbours_of_a_topology_differ_in_one_pool_and_none_is_empty():
    assert PoolSizes(2, 1, 1).neighbours() == [(1, 1, 1), (3, 1, 1), (2, 2, 1), (2, 1, 2)]


def test_only_the_tuners_last_line_counts_as_settled():
    decision = "[12:00:01][INFO] Tuner: kept topology.actors=2"
    assert not has_settled([decision])
    assert has_settled([decision, "[12:00:09][INFO] Tuner: settled on topology.actors=2"])
