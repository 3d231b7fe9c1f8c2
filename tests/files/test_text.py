"""Bytes become the text that was saved."""

from pathlib import Path

import pytest

from fairtrial.errors import FairtrialError
from fairtrial.files.text import decode, with_home_expanded

PATH = Path("file")
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
WESTERN = ["a", "é\n", "Müller", "café", "€5 – “x”", "a\xa0b", "# charset=latin-1\né"]
MESSY = ["a😀🎉", "a日本語のテスト", "a┌──┬──┐│└┘", "\x1b[31mred\x1b[0m\x07", "\x01\x02\x03"]


def short_and_long(text):
    return [text, text + "\n", text * 1000, "arm,task,resolved\n" * 1000 + text]


@pytest.mark.parametrize("encoding", UNICODE)
@pytest.mark.parametrize("sample", WESTERN[:4] + MESSY)
def test_unicode_reads_back_however_messy_it_looks(sample, encoding):
    for text in short_and_long(sample):
        assert decode(text.encode(encoding), PATH) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("sample", WESTERN)
def test_accented_letters_read_back(sample, encoding):
    for text in short_and_long(sample):
        assert decode(text.encode(encoding), PATH) == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_large_enough_to_be_decoded_lazily_reads_back(encoding):
    text = "a,task,true\n" * 900_000 + "é\n"
    assert decode(text.encode(encoding), PATH) == text


@pytest.mark.parametrize("encoding", UNICODE)
def test_an_empty_file_is_empty_text(encoding):
    assert decode("".encode(encoding), PATH) == ""


def test_line_ends_become_newlines():
    assert decode(b"a\r\nb\rc\n", PATH) == "a\nb\nc\n"


@pytest.mark.parametrize(
    "data", [b"\0" * 64, b"\x89PNG\r\n\x1a\n\0\0\0\r", b"abc\x81", b"text\n" * 99 + b"\0"]
)
def test_what_is_not_text_is_refused(data):
    with pytest.raises(FairtrialError, match="is not a text file"):
        decode(data, PATH)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("bad", [b"\xe9", b"\xff", b"\xa0", b"\xc3"])
@pytest.mark.parametrize("sample", ["naïve café", "é", "a – b", "日本語", "Привет", "šest", "😀"])
def test_one_bad_byte_in_utf8_is_refused_with_its_line(sample, bad, encoding):
    for lines in (1, 1000):
        data = ("plain\n" * lines).encode(encoding) + bad + f"\n{sample}\n".encode()
        with pytest.raises(FairtrialError, match="UTF-8 text with a byte") as raised:
            decode(data, PATH)
        assert raised.value.line == lines + 1


@pytest.mark.parametrize("text", ["„Fuß“", "«\xa0café\xa0»", "“CAFÉ”", "Spaß… ü", "NÃO ação"])
def test_cp1252_that_is_partly_valid_utf8_by_chance_reads_back(text):
    assert decode(text.encode("cp1252"), PATH) == text


def test_the_home_of_an_unknown_user_is_left_as_it_was_typed():
    assert str(with_home_expanded("~no-such-user/x")) == "~no-such-user/x"
    assert with_home_expanded("~/x").is_absolute()
