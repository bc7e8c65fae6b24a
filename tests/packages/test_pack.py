import hashlib
import json

from abipin.packages import archives
from abipin.packages.pack import pack_wheel
from abipin.packages.package import open_artifact
from abipin.platforms import Cell
from support.packages import build_wheel


def test_a_packed_wheel_has_every_file_whole_and_lists_it(tmp_path):
    files = {"lib/__init__.py": b"", "lib/data.bin": bytes(range(256)) * 10_000}
    wheel = open_artifact(build_wheel(tmp_path, "lib", "1.0", files))

    packed = pack_wheel(wheel, Cell("linux-64", "3.11"), ["python"], tmp_path / "channel")

    assert dict(open_artifact(packed).read_files(files.__contains__)) == files
    listed = json.loads(archives.read_info(packed, "info/paths.json"))["paths"]
    digests = {each["_path"]: each["sha256"] for each in listed}
    for path, data in files.items():
        assert digests[f"lib/python3.11/site-packages/{path}"] == hashlib.sha256(data).hexdigest()
