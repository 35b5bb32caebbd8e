import pytest

from monitor.config.yaml import read_text
from monitor.util.problems import InputError

TEXT = "name: 本番のキュー\nurl: acme\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_every_usual_way_of_saving_reads_the_same(tmp_path, encoding, ending):
    (tmp_path / "f").write_bytes(TEXT.replace("\n", ending).encode(encoding))
    assert read_text(tmp_path / "f") == TEXT


@pytest.mark.parametrize("secret", ["é", "pä$$", "鍵", "ﾊﾟｽ#1", "§±¤¦", "ab", "Ж1!?", "+AGE-"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_short_secret_is_never_misread(tmp_path, encoding, secret):
    (tmp_path / "f").write_bytes(secret.encode(encoding))
    assert read_text(tmp_path / "f") == secret


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (TEXT.encode("cp932"), "f:1: .*neither UTF-8"),
        ("a: 1\nb: café".encode("cp1252"), "f:2: .*Windows-1252"),
        (TEXT.encode("utf-16")[:-1], "nor UTF-16"),
        (b"#" * (1024 * 1024 + 1), "limit of 1,024 KiB"),
    ],
    ids=["sjis", "ansi", "cut", "large"],
)
def test_what_cannot_be_read_names_the_cause(tmp_path, raw, cause):
    (tmp_path / "f").write_bytes(raw)
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path / "f")


@pytest.mark.parametrize(("name", "cause"), [("none", "does not exist"), (".", "is a folder")])
def test_what_is_not_a_file(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read_text(tmp_path / name)
