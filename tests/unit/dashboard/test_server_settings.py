"""The server's settings from options and environment variables."""

import pytest

from nicheboard.analysis import InputError
from nicheboard.dashboard.settings import ServerSettings


def test_from_options_prefers_options_to_the_environment(monkeypatch):
    monkeypatch.setenv("NICHEBOARD_PORT", "9000")
    monkeypatch.setenv("NICHEBOARD_HOST", "0.0.0.0")
    monkeypatch.setenv("NICHEBOARD_DATA", "")
    settings = ServerSettings.from_options({"port": "9001", "host": None})
    assert (settings.port, settings.host, settings.data) == (9001, "0.0.0.0", None)


def test_from_options_normalises_the_public_url(monkeypatch):
    monkeypatch.setenv("NICHEBOARD_URL", "HTTPS://Lab.example:443/nb/")
    settings = ServerSettings.from_options({})
    assert (settings.origin, settings.prefix) == ("https://lab.example", "/nb")


def test_from_options_rejects_a_url_without_a_scheme():
    with pytest.raises(InputError, match="url cannot be"):
        ServerSettings.from_options({"url": "lab.example/nb"})
