"""A contract may read a whole package, pure Python too, and compare types without importing."""

import json
import re

import pytest
from click.testing import CliRunner

from abipin import cli
from abipin.channel.index import index_channel
from abipin.contracts import CONTRACTS
from abipin.contracts.capabilities import ComparesTypes, ReadsPackages
from abipin.contracts.needs import Need, Needs
from abipin.findings import Finding
from support.packages import add_conda, conda_build_recipe


class Words(ReadsPackages, ComparesTypes):
    """Reads pure Python, and compares what a word means without importing anything."""

    name = "words"
    offer_type = dict[str, str]

    def package_needs(self, package, linked):
        said = (word for text in _sources(package) for word in re.findall(r"# says (\w+)", text))
        return Needs(tuple(Need("speech", word, "word", used_by=("talk",)) for word in said))

    def offers(self, package, inspection):
        return dict(re.findall(r"# (\w+) means (\w+)", "\n".join(_sources(package))))

    def claim(self, need, offer, other_requirements):
        return int(bool(offer))

    def fit(self, need, offer):
        if need.symbol not in offer:
            yield Finding("word-missing", "break", "speech", need.symbol, cause="it is gone")

    def diff(self, old, new, private):
        return self.type_changes([("speech", word) for word in old], old, new)

    def types_in_reach(self, needs, built, reach):
        return [(need.module, need.symbol) for need in needs]

    def type_changes(self, types, built, offer):
        changed = (word for _, word in types if offer.get(word) != built.get(word))
        return [Finding("meaning-changed", "break", "speech", w, cause="changed") for w in changed]

    def declaring_modules(self, offer):
        return ()


def _sources(package):
    return [data.decode() for _, data in package.read_files(lambda path: path.endswith(".py"))]


@pytest.mark.portable
@pytest.mark.parametrize("command", ["check", "audit"])
def test_pure_python_is_read_and_compared(command, offline, tmp_path):
    channel = tmp_path / "channel"
    releases = {"1.0": "# hi means hello", "1.1": "# hi means bye", "1.2": "# ho means hello"}
    for version, text in releases.items():
        add_conda(channel, "speech", version, files={"speech.py": f"1 / 0  {text}".encode()})
    built = conda_build_recipe({"speech": "1.0"})
    user = add_conda(channel, "talk", "1", ["speech >=1,<2"], {"talk.py": b"# says hi"}, built)
    index_channel(channel)
    words = {"check": [str(user), "--against=conda:speech"], "audit": ["--provider=speech"]}
    CONTRACTS.append(Words())
    try:
        words = [command, *words[command], f"--channel={channel}", "--json"]
        done = CliRunner().invoke(cli.abipin, words, catch_exceptions=False)
    finally:
        CONTRACTS.pop()
    answer = json.loads(done.stdout)
    answer = answer["dependents"][0] if command == "audit" else answer
    assert [each["verdict"] for each in answer["results"]] == ["ok", "risky", "fails"]
    assert answer["range"]["conda"] == ">=1.0,<1.1a0"
