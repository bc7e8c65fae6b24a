import pytest

from needs_support import BASE, compiled, consumer_source, translate

# Long and repetitive, so that Cython finds the string table worth compressing.
PADDING = f"TEXT = '{' '.join(f'word{index % 37} and more' for index in range(200))}'\n"


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("ABIPIN_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "needs-cache"))


@pytest.fixture(scope="session")
def user_source(tmp_path_factory):
    """The C++ of a module `user` that calls two functions and subclasses Circle."""
    source = consumer_source(["area", "count"], subclassed="Circle") + PADDING
    return translate(tmp_path_factory.mktemp("user"), "user", source, BASE.declarations())


@pytest.fixture(scope="session")
def user_binary(user_source):
    return compiled(user_source, "-O0")
