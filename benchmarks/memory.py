"""The time and the peak memory of one call, on Linux. A peer's Python can import this too."""

import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any


def time_and_memory(call: Callable[[], Any]) -> tuple[float, float]:
    """Seconds, and the megabytes by which the process's peak stood above its size before."""
    Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from the present size
    before, start = peak_megabytes(), time.perf_counter()
    call()
    return time.perf_counter() - start, peak_megabytes() - before


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
