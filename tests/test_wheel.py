import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests import invented

ROOT = Path(__file__).parent.parent
FOLDERS = {"app": "", "models": "models", "connectors": "connectors", "streams": "streams"}


def files_in(folder):
    paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths if path.is_file()}


def test_the_wheel_holds_every_file_and_scans_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    built = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for folder in (*FOLDERS, "src"):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=built)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    python = [sys.executable, "-m"]
    subprocess.run([*python, "build", "--wheel", "--no-isolation", source], check=True)
    (wheel,) = (source / "dist").iterdir()
    subprocess.run([*python, "pip", "install", "--no-deps", "--target", site, wheel], check=True)
    assert files_in(site / "samehand") == {
        inner / path for folder, inner in FOLDERS.items() for path in files_in(source / folder)
    }

    invented.write_posts(tmp_path / "history.jsonl", invented.history())
    invented.write_posts(tmp_path / "feed.jsonl", invented.feed(aliases=1))
    (tmp_path / "watchlist.txt").write_text("watched-0\n")
    # -S skips the .pth file through which the checkout is installed.
    command = [sys.executable, "-S", site / "bin/samehand", "scan", "feed.jsonl"]
    output = subprocess.check_output(
        [*command, "--history", "history.jsonl", "--watchlist", "watchlist.txt"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": f"{site}{os.pathsep}{sysconfig.get_path('purelib')}"},
    )
    assert {json.loads(line)["account"] for line in output.splitlines()} == {"alias-0"}
