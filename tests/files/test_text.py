"""Bytes become the text that was saved."""

from pathlib import Path

import pytest

from fairtrial.errors import FairtrialError
from fairtrial.files.text import decode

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
