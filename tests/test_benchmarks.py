"""What the benchmarks measure with."""

import sys

import pytest
from cost import cost_of

MB = 10**6


def test_a_commands_peak_memory_is_its_own():
    held = b"x" * (300 * MB)
    cost = cost_of([sys.executable, "-c", f"print(len(b'x' * {100 * MB}))"])
    assert int(cost.output) == 100 * MB <= cost.peak < len(held)


def test_a_failed_command_is_named():
    with pytest.raises(ChildProcessError, match=r"exit\(3\)"):
        cost_of([sys.executable, "-c", "import sys; sys.exit(3)"])
