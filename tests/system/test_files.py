import pytest

from xla_bench.system.files import decode_text

UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("text", ["", "--b\n", "1,2\n", "--x=µs", "--name=日本語\n", "a+b-c +AGE- ~{x~}\n"])
def test_even_a_few_characters_are_read_in_every_unicode_encoding(text):
    assert [decode_text(text.replace("\n", "\r\n").encode(name)) for name in UNICODE] == [text] * len(UNICODE)


def test_an_invalid_byte_spoils_only_itself():
    assert decode_text(b"# caf\xe9\r" + "--x=µs".encode()) == "# caf\ufffd\n--x=µs"
