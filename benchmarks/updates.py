"""Many devices update at once while a release is published. Each must end with a valid bundle.

    python benchmarks/updates.py BUNDLE [--devices 200]

The devices are threads of this process, each with its own folder. The server is `tacitrec serve`.
"""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from tacitrec import Ranker, TacitrecError, Updater
from tacitrec_server import release
from tacitrec_shared.format.contents import read_contents

PATIENCE = 600  # seconds


def measure(bundle: Path, devices: int, scratch: Path) -> bool:
    site, keys, second = scratch / "site", scratch / "keys", scratch / "second.bundle"
    root = release.init(site, keys).read_bytes()
    old = release.publish(bundle, site, keys).bundle_id
    contents = read_contents(bundle)[1]
    second.write_bytes(replace(contents, card={**contents.card, "edition": 2}).to_bytes())
    new = read_contents(second)[0]
    together, under_way = threading.Barrier(devices), threading.Event()
    requests: list[float] = []
    errors: list[str] = []

    def heard(url: str, size: int) -> None:
        requests.append(time.monotonic())
        if url.endswith("timestamp.json"):
            under_way.set()

    def device(number: int) -> list[str]:
        """Updates until it has the new release. Gives the bundles that it had on the way."""
        updater, had = Updater(scratch / str(number), root, on_request=heard), list[str]()
        together.wait()
        while new not in had and time.monotonic() - start < PATIENCE:
            try:
                had.append(updater.update(url).id)
            except TacitrecError as error:
                errors.append(str(error))
                break
        return had

    command = [sys.executable, "-m", "tacitrec_server", "serve", "--site", str(site), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            url = server.stdout.readline().split()[-1]
            start, cpu = time.monotonic(), time.process_time()
            with ThreadPoolExecutor(devices) as pool:
                running = pool.map(device, range(devices))
                under_way.wait(PATIENCE)
                began = time.monotonic()
                release.publish(second, site, keys)
                ended = time.monotonic()
                histories = list(running)
            wall, cpu = time.monotonic() - start, time.process_time() - cpu
        finally:
            server.terminate()

    valid = 0
    for number in range(devices):  # as after a restart, with the server down
        installed = Updater(scratch / str(number), None).current()
        valid += bool(installed and installed.id == new and Ranker(installed, backend="numpy").recommend([]))
    during = sum(began <= at <= ended for at in requests)
    print(f"bundle: {bundle.stat().st_size:,} bytes")
    print(f"updates: {sum(map(len, histories)):,} in {wall:.1f} s, with {cpu:.1f} s of the devices' CPU")
    print(f"requests: {len(requests):,}, of which {during:,} during the publish")
    print(f"devices that got the old release first: {sum(old in had for had in histories)}")
    print(f"failed updates: {len(errors)}", *Counter(errors).most_common(3))
    print(f"devices that end with the new bundle, valid: {valid} of {devices}")
    return valid == devices


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--devices", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        return 0 if measure(args.bundle, args.devices, Path(scratch)) else 1


if __name__ == "__main__":
    sys.exit(main())
