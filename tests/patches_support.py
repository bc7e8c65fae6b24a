"""What the patch tests and the patch benchmark share."""

import tarfile

import zstandard


def unpack_rules(archive, target):
    """conda-forge's rule files, from the reference data; returns their folder."""
    with zstandard.open(archive, "rb") as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        tar.extractall(target, filter="data")
    return target / "patch_yaml"
