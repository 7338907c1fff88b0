import pytest

from compact.wiki.places import wiki_folder
from compact.wiki.store import Wiki


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    return folder


@pytest.fixture
def wiki(project):
    return Wiki(wiki_folder(project))
