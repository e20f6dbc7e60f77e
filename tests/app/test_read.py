import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from samehand.cli import main
from tests import exports
from tests.exports import WRITERS, lines
from tests.reading import POST, POSTS, read


def run(content, *options):
    return CliRunner().invoke(main, ["read", "-", *options], input=content)


@pytest.mark.parametrize("name", WRITERS)
def test_the_output_reads_as_the_file_did(name):
    content = WRITERS[name](POSTS)
    assert read(run(content).stdout_bytes).records == read(content).records


def test_so_do_edits_deletes_and_erasures():
    page = exports.tweet_v2(POST)
    page["data"]["edit_history_tweet_ids"] = ["1000", "1001"]
    events = [{"delete": {"status": {"id": 1}}}, {"data": {"user_delete": {"user": {"id": "8"}}}}]
    content = lines([page, *events])
    assert len(read(content).records) == 3
    assert read(run(content).stdout_bytes).records == read(content).records


def test_it_tells_the_columns_what_was_skipped_and_that_no_post_is_dated():
    result = run(b"Author,Body,is_retweet,when\nheron9,hi,0,noon\nreed,hi,1,noon\n,lost,0,noon\n")
    assert json.loads(result.stdout)["time"] is None
    assert result.stderr.splitlines() == [
        "standard input (table): 1 post.",
        "Columns: account=Author, text=Body.",
        "Skipped 2: 1 repost, 1 missing field.",
        "standard input:4: missing field: no account",
        "No post in standard input has a time, so none ages. If a column or key holds it, pass"
        " --field time=NAME.",
    ]


def test_a_terminal_gets_a_table_in_which_text_stays_text(tmp_path):
    rows = [{**exports.flat(POST), "text": "[red]\x1b[2J"}, exports.flat(POSTS[1])]
    (tmp_path / "feed").write_bytes(lines(rows))
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "samehand", "read", "--rows", "1", tmp_path / "feed"]
    subprocess.run(command, stdout=terminal, check=True)
    os.close(terminal)
    shown = b""
    with suppress(OSError), os.fdopen(screen, "rb", 0) as stream:
        while more := stream.read(4096):
            shown += more
    assert b"2024-03-04 10:15" in shown
    assert rb"[red]\x1b[2J" in shown
    assert b"mosspike" not in shown
