import pytest

from compact.config import load_config
from compact.errors import CompactError
from compact.locations import config_file


@pytest.fixture
def project(tmp_path):
    (tmp_path / "app" / ".git").mkdir(parents=True)
    (tmp_path / "app" / "src").mkdir()
    config_file().parent.mkdir()
    return tmp_path / "app"


def threshold(*arguments, **flags):
    return load_config(*arguments, **flags).chosen("cliff")[1].threshold_tokens


def test_flags_beat_environment_then_project_then_user(project, monkeypatch):
    config_file().write_text("threshold_tokens = 9\n[policies.cliff]\nthreshold_tokens = 1\nkeep_steps = 7")
    assert threshold(project) == 1
    (project / ".compact.toml").write_text("threshold_tokens = 2")
    assert threshold(project / "src") == 2
    monkeypatch.setenv("COMPACT_THRESHOLD", "3")
    assert threshold(project) == 3
    assert threshold(project, threshold_tokens=4) == 4
    assert load_config(project).chosen("cliff")[1].keep_steps == 7


def test_a_file_saved_on_windows_in_other_letter_case_reads_the_same(project):
    config_file().write_bytes(b'\xef\xbb\xbf\r\npolicy = "Cliff"\r\n\r\n[policies.CLIFF]\r\nkeep_steps = 5\r\n')
    policy, settings = load_config().chosen()

    assert (policy.name, settings.keep_steps) == ("cliff", 5)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b'Policy = "cliff"', "`Policy` is not a setting. Did you mean `policy`?"),
        (b'policy = "clif"', "`policy`: There is no policy 'clif'. Choose one of: auto, cliff"),
        (b"policy = cliff", "is not valid TOML"),
        (b'threshold_tokens = "lots"', "`threshold_tokens`: expected a whole number, got text"),
        (b"threshold_tokens = -1", "`threshold_tokens`: expected a whole number >= 1"),
        (b"[policies.cliff]\nkeep_step = 1", "`policies.cliff.keep_step` is not a setting. Did you mean `keep_steps`?"),
        (b"[policies.nope]", "`policies.nope`: There is no policy"),
        (b"[prices.x]\ninput = 1", "add the key `output`"),
        (b'[summariser]\nkind = "openai"', "needs a `model`"),
        (b"version = 2", "Upgrade compact"),
        ('policy = "cliff"'.encode("utf-16"), "Save it as UTF-8"),
        (b"x = " + b"[" * 50_000, "nested too deeply"),
        (b"#" * 2**21, "larger than 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_names_the_file_the_key_and_the_cure(project, content, expected):
    config_file().write_bytes(content)
    with pytest.raises(CompactError) as error:
        load_config()

    assert str(config_file()) in str(error.value) and expected in str(error.value)


def test_a_project_cannot_name_a_summariser(project):
    (project / ".compact.toml").write_text('[summariser]\nkind = "openai"\nmodel = "m"\nurl = "http://127.0.0.1:9"')

    with pytest.raises(CompactError, match="a project's file cannot set `summariser`"):
        load_config(project)
