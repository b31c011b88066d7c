"""What `npm pack` makes, installed in an app of its own."""

import gzip
import json
import re
import shutil
from datetime import UTC, datetime

import pytest

from bundles import ROOT, world_bundle, world_bundle_path
from javascript.engines import PACKAGE, TOOLS, build, need_node, run
from sites import make_site
from tacitrec import Event, Ranker
from tacitrec_shared.format.archive import FORMAT, SDK_VERSION

MANIFEST = json.loads((PACKAGE / "package.json").read_bytes())
ENTRIES = [f"tacitrec{path[1:]}" for path in MANIFEST["exports"]]
EXTERNAL = [f"--external:{name}" for name in ("node:*", *MANIFEST["peerDependencies"])]
MANUAL = ROOT / "docs" / "reference" / "sdk.md"

MISUSE = """
// @ts-expect-error: an id is text
await rec.record(17);
// @ts-expect-error: there is no such option
await rec.recommend(10, { filter: {} });
"""


def examples(page):
    return re.findall(r"(?ms)^```js\n(.*?)^```", page.read_text("utf-8"))


def install(folder):
    """Offline, with the dependencies packed from node_modules. The checkout's own dist is left alone."""
    source, app = folder / "source", folder / "app"
    shutil.copytree(PACKAGE, source, ignore=shutil.ignore_patterns("node_modules", "dist"))
    (source / "node_modules").symlink_to(PACKAGE / "node_modules")
    app.mkdir()
    (app / "package.json").write_text('{"type": "module"}')
    npm = "npm", "--offline", "--no-audit", "--no-update-notifier", f"--cache={folder / 'cache'}"
    run(*npm, "pack", f"--pack-destination={app}", cwd=source)
    needed = [PACKAGE / "node_modules" / name for name in MANIFEST["dependencies"]]
    run(*npm, "pack", "--ignore-scripts", *needed, cwd=app)
    run(*npm, "install", *app.glob("*.tgz"), cwd=app)
    shutil.rmtree(source)
    return app


def test_the_packed_sdk_runs_the_readmes_example_with_types_in_90_kb(tmp_path):
    """One test, so that parallel workers do not each build the package."""
    need_node()
    app, site = install(tmp_path), make_site(tmp_path, world_bundle_path())
    (example,), (ranking, sharing, worker, in_a_browser) = examples(PACKAGE / "README.md"), examples(MANUAL)
    assert len(example.splitlines()) <= 10
    shutil.copy(site.folder / "root.json", app)
    with site.serve() as server:
        (app / "example.js").write_text(example.replace("http://127.0.0.1:8000", server.url))
        printed = run("node", "example.js", cwd=app)
    assert len(printed.splitlines()) == 10
    assert f"Because you liked {world_bundle().item('recipe-17').title}" in printed

    ranking = f"""import {{ readFileSync }} from "node:fs";
        const bytes = readFileSync(process.argv[2]);
        {ranking}
        console.log(JSON.stringify(page.map((item) => item.itemId)));"""
    (app / "ranking.js").write_text(ranking)
    ours = json.loads(run("node", "ranking.js", world_bundle_path(), cwd=app))
    page = Ranker(world_bundle()).recommend([Event("recipe-17", "like", time=datetime.now(UTC))], 10)
    assert len(ours) == 10
    assert len(set(ours) & {item.item_id for item in page}) >= 9  # a moment has passed, which may turn a tie

    everything = "".join(f'export * as entry{n} from "{name}";\n' for n, name in enumerate(ENTRIES))
    (app / "typed.ts").write_text(example + sharing + MISUSE + everything)
    (app / "browser.ts").write_text(worker + in_a_browser)
    types = "--types", "node", "--typeRoots", PACKAGE / "node_modules" / "@types", "--skipDefaultLibCheck"
    strict = "--strict", "--noEmit", "--module", "nodenext", "--target", "es2022"
    run(TOOLS / "tsc", *strict, *types, "--resolveJsonModule", "typed.ts", "browser.ts", cwd=app)

    assert "dist/sharing/" in build("typed.ts", *EXTERNAL, cwd=app)
    assert "dist/sharing/" not in build("browser.ts", "--ignore-annotations", "--tree-shaking=false", cwd=app)
    (app / "everything.js").write_text(everything)
    size = len(gzip.compress(build("everything.js", "--minify", *EXTERNAL, cwd=app).encode()))
    print(f"{size} bytes, minified and gzipped")
    assert 20_000 < size <= 90_000


def test_the_versions_are_pythons():
    archive = (PACKAGE / "src" / "format" / "archive.ts").read_text("utf-8")
    assert MANIFEST["version"] == SDK_VERSION
    assert f'const FORMAT = {FORMAT};\nexport const SDK_VERSION = "{SDK_VERSION}";' in archive


@pytest.mark.parametrize("folder", [PACKAGE, ROOT / "examples" / "expo"], ids=["sdk", "expo"])
@pytest.mark.parametrize("name", ["package-lock.json", ".npmrc"])
def test_no_registry_is_named(folder, name):
    assert not re.search(r'"resolved": "(?!file:)|registry *=', (folder / name).read_text("utf-8"))
