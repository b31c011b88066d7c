"""Once round the loop: the three server commands as real processes, and 200 devices on real stores.

Privacy is off, since the noise of another process cannot be seeded.
"""

import json
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta

import numpy as np

from nights import CLUBS, IDS, OFF, Shop, taste
from tacitrec import Recommender
from tacitrec.sharing import Sharing
from tacitrec_server.evaluation.estimates import mean

DEVICES, HAD = 200, 7
RARE, RARE_FANS = "rare-one", range(14)  # an item that only these contributors have


@contextmanager
def running(folder, *arguments):
    """Gives the URL that the command prints."""
    command = [sys.executable, "-m", "tacitrec_server", *arguments, "--port", "0"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.terminate()


def release(folder):
    command = [sys.executable, "-m", "tacitrec_server", "release", "--config", "release.toml", "--json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout), done.stderr


def test_half_contribute_and_the_other_half_get_better_pages(tmp_path):
    shop = Shop(tmp_path)
    shop.configure(OFF, events='inbox = "inbox"')
    shop.items([*IDS, RARE])
    assert release(tmp_path)[0]["release"] == 1
    start, contributors, others = datetime.now(UTC), range(DEVICES // 2), range(DEVICES // 2, DEVICES)
    days_ago = 0

    def device(user):
        folder, root = tmp_path / f"device-{user}", shop.site / "root.json"
        return Recommender(folder, root, clock=lambda: start - timedelta(days=days_ago))

    def share_to_taste(rec, user):
        page = rec.recommend(5, seed=user)
        return np.mean([item.item_id in IDS[user % CLUBS :: CLUBS] for item in page])

    with ExitStack() as stack:
        site = stack.enter_context(running(tmp_path, "serve", "--site", "site"))
        collector = stack.enter_context(running(tmp_path, "collect", "--inbox", "inbox"))
        before = []
        for user in range(DEVICES):
            days_ago = HAD + 1
            with device(user) as rec:
                rec.update(site)
                sharing = Sharing(rec)
                if user in contributors:
                    sharing.allow(history=True)
                for item in [*taste(user, HAD), *[RARE] * (user in RARE_FANS)]:
                    days_ago -= 1
                    rec.record(item, "purchase")
                assert bool(sharing.send(collector)) == (user in contributors)
                if user in others:
                    before.append(share_to_taste(rec, user))

        report, said = release(tmp_path)
        assert (report["release"], "by 100 users" in said) == (2, True)
        after, days_ago = [], 0
        for user in others:
            with device(user) as rec:
                rec.update(site)
                after.append(share_to_taste(rec, user))
        print(
            f"Share of a page that is to its user's taste: {np.mean(before):.2f}, then {np.mean(after):.2f}"
        )
        assert mean(np.array(after) - before).low > 0.3

        assert shop.live.item(RARE).popularity > 0
        learned_from_them = shop.releases[-1].bundle_path
        for user in RARE_FANS:
            with device(user) as rec:
                Sharing(rec).allow(history=False)
                Sharing(rec).send(collector)
        report, said = release(tmp_path)
        assert (report["release"], "by 86 users" in said) == (3, True)
        assert [each.number for each in shop.releases] == [3] and not learned_from_them.exists()
        with device(others[0]) as rec:
            rec.update(site)
            assert rec.bundle.id == report["bundle_id"] and rec.bundle.item(RARE).popularity == 0
            assert sum(rec.bundle.item(each).popularity > 0 for each in IDS) > 30
