"""The folder for buildozer. No APK is built: the folder runs here, with only what the spec lists."""

import configparser
import os
from importlib import metadata

import pytest

from bundles import ROOT, world_bundle_path
from sites import make_site, tiny_bundle
from tacitrec_demo.stage import main

PART_OF_PYTHON = {"python3", "sqlite3", "openssl"}


def stage(site, url, out, **changes):
    options = {"server": url, "root": site.folder / "root.json", "fallback": world_bundle_path(), "out": out}
    return main([f"--{name}={value}" for name, value in (options | changes).items()])


def test_the_staged_folder_runs_with_only_the_packages_of_the_spec(play, tmp_path):
    site, out, packages = make_site(tmp_path, "one"), tmp_path / "staged", tmp_path / "packages"
    with site.serve() as server:
        assert stage(site, server.url, out, note='The "sample"') == 0
        spec = configparser.ConfigParser()
        spec.read(out / "buildozer.spec")
        app = spec["app"]
        assert app.getboolean("android.allow_backup") is False and app["android.permissions"] == "INTERNET"
        left_out = {path.suffix[1:] for path in out.rglob("*.*")} - set(app["source.include_exts"].split(","))
        assert left_out == {"spec"}

        packages.mkdir()
        for requirement in set(app["requirements"].split(",")) - PART_OF_PYTHON:
            assert "==" not in requirement or requirement in (ROOT / "constraints.txt").read_text().split()
            installed = metadata.distribution(requirement.partition("==")[0])
            for top in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
                (packages / top).symlink_to(installed.locate_file(top))
        assert not (packages / "cryptography").exists() and not (packages / "onnxruntime").exists()
        # -S leaves site-packages off the path.
        alone = {"python": ["-S"], "PYTHONPATH": os.pathsep.join(map(str, (out, packages)))}
        online = play("staged", out, **alone)
    assert online == {"source": "download", "sdk": str(out / "tacitrec/__init__.py"), "note": 'The "sample"'}
    assert play("staged", out, **alone, HOME=str(tmp_path))["source"] == "fallback"


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("server", "site", "http or https"),
        ("collector", "http://example.com", "needs an https URL"),
        ("root", __file__, "is not a site's root.json"),
        ("root", "missing.json", "missing.json"),
        ("fallback", __file__, "test_stage.py"),
    ],
)
def test_bad_input_gets_one_message_and_no_folder(tmp_path, capsys, option, value, message):
    site = make_site(tmp_path)
    assert stage(site, "http://127.0.0.1:8000", tmp_path / "staged", **{option: value}) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "staged").exists()


def test_a_folder_with_files_is_left_alone(tmp_path, capsys):
    site, out = make_site(tmp_path), tmp_path / "staged"
    out.mkdir()
    (out / "mine.bundle").write_bytes(tiny_bundle())
    assert stage(site, "http://127.0.0.1:8000", out) == 1
    assert "is in the way" in capsys.readouterr().err and [path.name for path in out.iterdir()] == [
        "mine.bundle"
    ]
