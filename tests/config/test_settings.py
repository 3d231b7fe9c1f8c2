"""fairtrial.yaml as people write and save it."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairtrial.config.settings import load_config
from fairtrial.errors import FairtrialError
from fairtrial.units import GIB

CLEAN = """\
arms:
  current: {harness: claude-code, model: café, effort: high, version: 2.10}
  no: {command: "true", envelope: {timeout: 90s}}
trials: 5
envelope:
  memory: {floor: 2GiB}
  cpus: 2
tests: {python: 3.10}
"""


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "fairtrial.yaml").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return load_config(tmp_path).settings

    return load


def test_values_mean_what_their_fields_mean(load):
    settings = load(CLEAN)
    assert settings.tests.python == "3.10"
    assert settings.arms["current"].version == "2.10"
    envelope = settings.with_defaults(settings.arms["no"]).envelope
    assert envelope.timeout == 90
    assert envelope.memory.ceiling == 6 * GIB
    assert envelope.cpus.floor == 2
    assert envelope.cpus.ceiling == 2


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n"),
        "---\n# title\n\n" + CLEAN + "weights:\n",
        CLEAN.replace("trials", "Trials")
        .replace("claude-code", "Claude-Code")
        .replace("2GiB", "2 gib"),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(load, saved):
    assert load(saved) == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("trials", "trails", 4, "Did you mean 'trials'"),
        ("effort", "efort", 2, "Did you mean 'effort'"),
        ("floor", "flor", 6, "Did you mean 'floor'"),
        ("trials: 5", "gate: {min_rate: }", 4, "`min_rate` has no value"),
        ("trials: 5", "gate: {min_rat: }", 4, "Did you mean 'min_rate'"),
        ("trials: 5", "trials: five", 4, "a whole number"),
        ("trials: 5", "trials: 0", 4, "greater than or equal to 1"),
        ("trials: 5", "trials: 5\ntrials: 6", 5, "given twice"),
        ("90s", "90", 3, "with a unit"),
        ("2GiB", "2", 6, "with a unit"),
        ("floor: 2GiB", "floor: 2GiB, ceiling: 1GiB", 6, "below the floor"),
        ("  cpus", "\tcpus", 7, "tabs"),
        ('command: "true", ', "", 3, "nothing to run"),
        ("trials: 5", "providers: {openai: {api_key_env: sk-secret}}", 4, "variable's name"),
    ],
)
def test_a_mistake_gets_its_line_and_a_fix(load, old, new, line, words):
    with pytest.raises(FairtrialError, match=words) as caught:
        load(CLEAN.replace(old, new))
    assert caught.value.line == line
    assert caught.value.fix
    assert "sk-secret" not in str(caught.value)


@pytest.mark.parametrize(
    "content",
    [
        "a: " + "[" * 5000,
        "a: &a [*a]",
        "a0: &a0 [x, x]\n"
        + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]\n" for n in range(15)),
        "#" * (5 << 20),
    ],
    ids=["deep", "cyclic", "expanding", "large"],
)
def test_oversized_files_are_refused(load, content):
    with pytest.raises(FairtrialError, match=r"deeper than|larger than"):
        load(content)


@given(
    st.integers(0, len(CLEAN)), st.integers(0, 9), st.text(":-[]{},&*!|>'\"#%@ \n\t0a?", max_size=4)
)
def test_any_damage_is_read_or_refused_cleanly(tmp_path_factory, start, cut, added):
    folder = tmp_path_factory.mktemp("config")
    (folder / "fairtrial.yaml").write_text(CLEAN[:start] + added + CLEAN[start + cut :])
    with contextlib.suppress(FairtrialError):
        assert load_config(folder).settings.trials >= 1


@pytest.mark.parametrize(("content", "kind"), [("- trials: 5", "a list"), ("hello", "plain text")])
def test_a_file_that_is_not_a_block_of_settings_is_refused(load, content, kind):
    with pytest.raises(FairtrialError, match=f"line 1: the file holds {kind} instead of settings"):
        load(content)


@pytest.mark.parametrize("pattern", ["!", "a\\", "[z-a]"])
def test_an_invalid_pattern_is_refused(load, pattern):
    with pytest.raises(FairtrialError, match=r"line 4: tests.files.1: .* is not a valid pattern"):
        load(f"tests:\n  files:\n  - checks/**\n  - '{pattern}'\n")


def test_a_list_in_place_of_a_services_name_is_refused(load):
    with pytest.raises(FairtrialError, match="services"):
        load("tests: {services: [{name: [a], command: serve}]}")
