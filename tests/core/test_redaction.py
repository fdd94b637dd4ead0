"""Messages and logs show a URL without its secrets."""

import logging

import pytest

from tests.core.stores import Plain
from tests.support.schemes import Scheme, fails
from tffs.errors import redact, redact_uri


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("sftp://me:secret@nas/a", "sftp://***@nas/a"),
        ("sftp://me:sec/ret@nas/a@b", "sftp://***@nas/a@b"),
        ("sftp://me:s/e@cret@nas:22/a", "sftp://***@nas:22/a"),
        ("sftp://me:1234@nas/a", "sftp://***@nas/a"),
        ("https://token@host/a?sig=secret: denied", "https://***@host/a?***: denied"),
    ],
)
def test_secrets_are_hidden(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize(
    "text", ["s3://bucket/a:b@c", "hdfs://node:8020/data@10", "http://[::1]:80/a@b", "sftp://me@nas/a", "x://a:b c@d"]
)
def test_names_that_only_look_like_a_login_stay(text):
    assert redact(text) == text


SIGNED = ["h/a?filename*=UTF-8''a.bin&Signature=HUSH", "h/a?name=my data.csv&sig=HUSH", 'h/a?q="x": y&sig=HUSH']


@pytest.mark.parametrize("rest", [*SIGNED, "me:my HUSH@h/a", "me:HU?SH=@h/a", "h?mail=me:1@example.org&sig=HUSH"])
def test_secret_of_one_uri_is_hidden_whatever_it_holds(rest):
    assert "HU" not in redact_uri(f"https://{rest}")


def test_signature_after_a_quote_is_hidden_in_free_text():
    assert redact(f"cannot fetch 'https://{SIGNED[0]}': denied") == "cannot fetch 'https://h/a?***': denied"


@pytest.mark.parametrize("path", SIGNED)
def test_secret_that_a_plugin_repeats_reaches_no_error_and_no_log(path, caplog):
    class Talkative(Plain):
        raw_paths = True

        def stat(self, key):
            raise ValueError(f"no luck with {key}")

    with caplog.at_level(logging.DEBUG, "tffs.requests"), fails("UNKNOWN", "no luck with h/a") as caught:
        Scheme(Talkative()).stat(path)
    assert "stat lake://h/a" in caplog.text
    assert "HUSH" not in f"{caught.value} {caplog.text}"


@pytest.mark.timeout(60)
@pytest.mark.parametrize("piece", ["?", ":", "://a:", "@", "http://", "'"])
def test_a_megabyte_of_odd_characters_is_no_obstacle(piece):
    """In quadratic time this would take hours."""
    assert redact("x://" + piece * (1_000_000 // len(piece))).startswith("x://")
