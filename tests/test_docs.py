import ast
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from dataclasses import fields

import pytest
from flask import Flask

from bundles import ROOT, world_bundle, world_bundle_path
from javascript.engines import PACKAGE, build, chromium, need_node
from sites import make_site
from tacitrec import Updater
from tacitrec_server.commands._main import build_parser
from tacitrec_server.config import Config
from tacitrec_server.demo.world import generate
from tacitrec_server.nightly import Plan, read_plan
from tacitrec_server.web.app import Server, create_app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md"]
GENERATOR = runpy.run_path(str(ROOT / "docs/generate.py"))


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))


def run_as_an_app(code, folder):
    site = make_site(folder, world_bundle_path())
    shutil.copy(site.folder / "root.json", folder)
    shutil.copy(world_bundle_path(), folder / "shipped.bundle")
    with site.serve() as server:
        command = [sys.executable, "-W", "error", "-c", code.replace("http://127.0.0.1:8000", server.url)]
        return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def test_the_readmes_example_runs_in_ten_lines(tmp_path):
    (code,) = blocks(PAGES[0], "python")
    assert len(code.splitlines()) <= 10
    assert len(run_as_an_app(code, tmp_path).splitlines()) == 10


def test_the_operating_guide_goes_from_a_frame_to_a_signed_site_in_ten_lines(tmp_path, monkeypatch, capsys):
    (code,) = blocks(ROOT / "docs/guide/operating.md", "python")
    generate(users=400).write(tmp_path)[0].rename(tmp_path / "events.csv")
    monkeypatch.chdir(tmp_path)
    exec(code, {})
    assert len(code.splitlines()) <= 10 and len(ast.literal_eval(capsys.readouterr().out)) == 3
    with Server(create_app(tmp_path / "site"), "127.0.0.1", 0) as server:
        bundle = Updater(tmp_path / "device", tmp_path / "site/root.json").update(server.url)
    assert bundle.card["epsilon"] == 4 and "accounts" in bundle.modes


def test_the_embedding_guides_examples_run_in_order(tmp_path):
    assert "Because you liked" in run_as_an_app(
        "".join(blocks(ROOT / "docs/guide/embedding.md", "python")), tmp_path
    )


def test_the_embedding_guides_javascript_shows_a_page_in_a_browser(tmp_path):
    need_node()
    (code,), site = blocks(ROOT / "docs/guide/embedding.md", "js"), make_site(tmp_path, world_bundle_path())
    shutil.copy(site.folder / "root.json", tmp_path)
    entries = {"tacitrec": "index.ts", "tacitrec/browser": "adapters/browser.ts"}
    aliases = [f"--alias:{name}={PACKAGE / 'src' / path}" for name, path in entries.items()]
    (public := tmp_path / "public").mkdir()
    (public / "index.html").write_text('<!doctype html><script type="module" src="app.js"></script>')
    app = Flask(__name__, static_folder=public, static_url_path="")
    with site.serve() as server, Server(app, "127.0.0.1", 0) as origin, chromium() as browser:
        code = code.replace("http://127.0.0.1:8000", server.url)
        (tmp_path / "app.js").write_text(f"{code}Object.assign(globalThis, {{ rec, page }});")
        build("app.js", *aliases, "--outfile=public/app.js", cwd=tmp_path)
        (tab := browser.new_page()).goto(f"{origin.url}/index.html")
        tab.wait_for_selector("button", timeout=120_000)
        shown = tab.locator("button").all_inner_texts()
        personalized, ids = tab.evaluate("[page.personalized, page.map((item) => item.itemId)]")
        reasons = tab.evaluate("page.map((item) => item.reason.text)")
        tab.locator("button").nth(2).click()
        history = tab.evaluate("async () => (await rec.history()).map((event) => event.itemId)")
    items = [world_bundle().item(item_id) for item_id in ids]
    assert personalized and history == ["recipe-17", ids[2]]
    assert len(items) == 10 and all(item.columns["minutes"] <= 30 for item in items)
    assert all(reasons)
    assert shown == [f"{item.title}: {reason}" for item, reason in zip(items, reasons, strict=True)]


def test_the_guides_release_config_and_the_example_settings_are_read(tmp_path):
    plan = "".join(blocks(ROOT / "docs/guide/operating.md", "toml"))
    (settings,) = blocks(ROOT / "docs/reference/settings.md", "toml")
    (tmp_path / "release.toml").write_text(f"{plan}[training]\n{settings}")
    found = read_plan(tmp_path / "release.toml")
    assert found.rollout == 10 and found.training.reranking.caps == {"brand": 2, "tags": 4}


@pytest.mark.parametrize(("record", "page"), [(Config, "settings.md"), (Plan, "releases.md")])
def test_the_reference_has_every_setting(record, page):
    table = "".join(re.findall(r"(?m)^\| `.+?\|", (ROOT / "docs/reference" / page).read_text("utf-8")))
    assert {each.name for each in fields(record)} <= set(re.findall(r"\w+", table))


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere_and_commands_parse(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", path.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
    for command in re.findall(r"(?m)^tacitrec (.+)", "".join(blocks(page, "sh")).replace("\\\n", " ")):
        assert build_parser().parse_args(shlex.split(re.split(r" [>|] ", command)[0], comments=True)).run


def test_the_readme_lists_every_page():
    linked = re.findall(r"\]\((docs/[^)#]+\.md)\)", PAGES[0].read_text("utf-8"))
    assert {ROOT / each for each in linked} == set(PAGES[1:])


def test_the_guide_reads_in_twenty_minutes():
    words = sum(len(page.read_text("utf-8").split()) for page in (ROOT / "docs/guide").glob("*.md"))
    assert 0 < words <= 20 * 200  # at 200 words a minute


def test_the_generated_pages_are_fresh():
    stale = [path.name for path, text in GENERATOR["pages"]().items() if path.read_text("utf-8") != text]
    assert not stale, "to refresh them, run: python docs/generate.py"


@pytest.mark.parametrize("module", GENERATOR["PUBLIC"])
def test_every_public_name_and_each_of_its_parameters_is_documented(module):
    for entry in GENERATOR["entries"](module):
        named = {*entry.described, *re.findall(r"`(\w+)", entry.summary)}
        assert entry.summary and named >= set(entry.parameters), entry.name
