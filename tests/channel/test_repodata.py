import bz2
import json

import pytest
import zstandard

from abipin.channel.repodata import read_repodata, records_of, scan_repodata
from abipin.errors import AbipinError
from abipin.patches.engine import generate
from abipin.patches.rules import parse_rules
from abipin.sources.compressed import read_json_text
from support.packages import record, repodata_of

REPODATA = repodata_of(record("app"))
TEXT = json.dumps(REPODATA).encode()
PACKED = {
    "plain": TEXT,
    "bom": json.dumps(REPODATA, indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
    "bz2": bz2.compress(TEXT),
    "zst": zstandard.ZstdCompressor(write_checksum=True).compress(TEXT),
    "zst frames": zstandard.compress(TEXT[:20]) + zstandard.compress(TEXT[20:]),
}


@pytest.mark.parametrize("read", [read_repodata, scan_repodata])
@pytest.mark.parametrize("form", PACKED)
def test_each_form_is_read_whole_or_not_at_all(tmp_path, read, form):
    path, data = tmp_path / "repodata", PACKED[form]
    path.write_bytes(data)
    assert list(records_of(read(path))) == list(records_of(REPODATA))
    for length in (2, 4, 10, len(data) // 2, len(data) - 4, len(data) - 1):
        path.write_bytes(data[:length])
        with pytest.raises(AbipinError, match="truncated or damaged"):
            read(path)


@pytest.mark.parametrize("read", [read_repodata, scan_repodata])
@pytest.mark.parametrize(
    "content",
    [
        [],
        {"name": "some other JSON"},
        {"v3": {"conda": []}},
        {"packages": []},
        {"packages": {"a": 1}},
        {"packages": {"a": {}}},
        {"packages": {"a": record("app") | {"depends": "lib"}}},
        {"packages": {"a": record("app", depends=[1])}},
    ],
)
def test_what_is_not_repodata_is_refused(tmp_path, read, content):
    (tmp_path / "r.json").write_text(json.dumps(content))
    rules = parse_rules("if: {name: app}\nthen: [remove_depends: x]", "r.yaml")
    with pytest.raises(AbipinError):
        generate(rules, read(tmp_path / "r.json"), "noarch")


@pytest.mark.parametrize("compress", [zstandard.compress, bz2.compress])
def test_the_limit_counts_decompressed_bytes(tmp_path, compress):
    (tmp_path / "r").write_bytes(compress(b" " * 100_000))
    with pytest.raises(AbipinError, match="limit of 1,000 bytes"):
        read_json_text(tmp_path / "r", limit=1000)
