"""The benchmark still runs. Nothing here depends on how fast."""

import subprocess
import sys

import pytest

from tests.benchmarks.harness import ROOT, Client
from tests.benchmarks.host import require_flood
from tests.benchmarks.table import against_peer
from tests.platforms import windows_lacks


@windows_lacks("/proc, from which the benchmark reads memory")
def test_a_row_is_measured_on_each_wire():
    command = [sys.executable, "-m", "tests.benchmarks", "--quick", "--no-peers", "script"]
    output = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    lines = [line.split("|") for line in output.splitlines() if "Whole script" in line]
    assert [cells[2].strip() for cells in lines] == ["Claude", "ACP"]
    assert all(float(cells[3]) > 0 and float(cells[7]) > 0 for cells in lines)


@pytest.mark.parametrize(
    ("ours", "end"), [(3, "| 0.25 | ratio ≤ 1/3 | met |"), (6, "| 0.5 | ratio ≤ 1/3 | **missed** |")]
)
def test_the_result_follows_the_ratio(ours, end):
    medians = {Client("ours", "Claude", "teamster"): ours, Client("claude_sdk", "Claude", "claude-agent-sdk"): 12}
    [line] = against_peer("CPU", medians, {"Claude": "1/3"})
    assert line.endswith(end)


@pytest.mark.parametrize("numbers", [[0], [1, 0], [0, 0]])
def test_a_lost_or_misplaced_delta_fails_the_measurement(numbers):
    with pytest.raises(SystemExit, match="deltas"):
        require_flood([f"t001 {number:09d} lorem" for number in numbers], 2)
