"""One server under checked load. QUEUEBRIDGE_TEST_ROUNDS sets the number of kills, and the seconds of the soak."""

import contextlib
import os
import random
import re
import statistics
import time
from pathlib import Path

import pytest
from durability_support import check, disk_bytes

from harness import wait_until
from harness.load import Load

pytestmark = pytest.mark.one_process

ROUNDS = int(os.environ.get("QUEUEBRIDGE_TEST_ROUNDS", "6"))
MIB = 1 << 20
# A segment fills in a few seconds, so that files are begun, checkpointed, emptied and recycled all the time.
PIPED_BYTES = 20_000
LIFE_SECONDS_MAX = 0.5
# A kill hides some messages for longer than a life lasts. This often, the readers may catch up.
ROUNDS_PER_RESPITE = 25
# Deduplication ids are kept for five minutes, so a soak levels off only after that. Its first third is not judged.
GROWTH_MAX = {"memory": 16 * MIB, "descriptors": 16, "disk": 64 * MIB}
# The manual's bound for the disk under traffic, without its share for live data, of which there is little.
DISK_BYTES_MAX = 384 * MIB


def kill_while_starting(server, seconds):
    server.process = server.launch()
    time.sleep(random.uniform(0, seconds))
    server.kill()


def test_nothing_acknowledged_is_lost_or_repeated_when_the_server_is_killed_at_random_moments(server):
    start_seconds = 0.1
    with contextlib.closing(Load([server], piped_bytes=PIPED_BYTES)) as load:
        for number in range(ROUNDS):
            if number % ROUNDS_PER_RESPITE == 0:
                load.await_flow()
            before = len(load.acknowledged)
            wait_until(lambda before=before: len(load.acknowledged) > before, "an acknowledgement")
            time.sleep(random.uniform(0, LIFE_SECONDS_MAX))
            server.kill()
            if number % 3 == 2:
                kill_while_starting(server, start_seconds)
            began = time.monotonic()
            server.restart()
            start_seconds = time.monotonic() - began
        load.await_flow()
        load.finish()
    server.kill()
    result = check(server.store)
    assert result.returncode == 0, result


def usage(server):
    process = Path(f"/proc/{server.process.pid}")
    # Pages of the program itself come and go with the machine's load.
    kibibytes = re.findall(r"(?:RssAnon|VmSwap):\s+(\d+) kB", (process / "status").read_text())
    memory = 1024 * sum(map(int, kibibytes))
    return {"memory": memory, "descriptors": len(os.listdir(process / "fd")), "disk": disk_bytes(server)}


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="the samples come from Linux's /proc")
def test_memory_descriptors_and_disk_level_off_in_a_soak(server):
    samples = []
    with contextlib.closing(Load([server], piped_bytes=PIPED_BYTES)) as load:
        load.await_flow()
        for _ in range(max(ROUNDS, 3)):
            time.sleep(1)
            samples.append(usage(server))
        load.await_flow()
        load.finish()
    assert not load.failures
    third = len(samples) // 3
    thirds = samples[:third], samples[third:-third], samples[-third:]
    levels = {name: [statistics.median_low(it[name] for it in part) for part in thirds] for name in GROWTH_MAX}
    print(f"the median of each third: {levels}")
    assert not [name for name, (_, middle, last) in levels.items() if last - middle > GROWTH_MAX[name]], levels
    assert max(sample["disk"] for sample in samples) <= DISK_BYTES_MAX
