"""The settings of a server and the options of a share link, with their defaults."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Final, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, HttpUrl

from nicheboard.analysis.config.frozen_model import FrozenModel, define_option
from nicheboard.analysis.config.limits import MAX_NAME_LENGTH

LOOPBACK_NAMES: Final = ("localhost", "127.0.0.1", "::1")
_WILDCARD_HOSTS: Final = ("0.0.0.0", "::", "*")


def _normalise_public_url(text: str) -> str:
    """Return the URL without a trailing slash. It may have only a scheme, host, port and path."""
    with suppress(ValueError):
        url = HttpUrl(text)
        has_ambiguous_path = re.search("%|//", url.path or "")
        if not (url.username or url.query or url.fragment or has_ambiguous_path):
            return str(url).rstrip("/")
    raise ValueError("it must be a plain address, such as https://lab.example.org/nicheboard")


class ServerSettings(FrozenModel):
    """Which studies the server serves, where it listens and how users reach it.

    The field names are public: each is a command-line option and a `NICHEBOARD_*` variable.
    """

    folder: Path = Path("studies")
    data: Path | None = define_option(
        "FOLDER", "A directory on the server from which the New study page may pick files."
    )
    broker: str | None = define_option("URL", "A Redis URL, to run jobs on workers.", repr=False)
    host: str = define_option(
        "ADDRESS", "The address to listen on; by default 127.0.0.1.", "127.0.0.1"
    )
    port: int = define_option("N", "The port; by default 8050.", 8050, ge=1, le=65535)
    url: Annotated[str, AfterValidator(_normalise_public_url)] | None = define_option(
        "URL", "The server's public URL, including any path prefix."
    )
    proxies: int = define_option(
        "N", "The number of reverse proxies that set X-Forwarded-For.", 0, ge=0
    )
    sign_in: bool = False

    @classmethod
    def from_options(cls, options: Mapping[str, object]) -> Self:
        """Take each field from `options`, or else from a variable such as `NICHEBOARD_PORT`."""
        values = {
            name: options.get(name) or os.environ.get(f"NICHEBOARD_{name.upper()}") or None
            for name in cls.model_fields
        }
        return cls.parse(values)

    @property
    def requires_sign_in(self) -> bool:
        """Whether users must sign in: on request, or if another machine could reach the server."""
        hosts = (self.host, self.public_host or self.host)
        is_reachable = self.proxies > 0 or any(host not in LOOPBACK_NAMES for host in hosts)
        return self.sign_in or is_reachable

    @property
    def public_host(self) -> str | None:
        """The host name in `url`."""
        return urlsplit(self.url or "").hostname

    @property
    def prefix(self) -> str:
        """The path in `url`, without a trailing slash."""
        return urlsplit(self.url or "").path

    @property
    def origin(self) -> str | None:
        """The scheme, host and port in `url`."""
        return self.url and self.url.removesuffix(self.prefix)

    @property
    def home_url(self) -> str:
        """The absolute URL of the Studies page."""
        if self.url:
            return f"{self.url}/"
        host = "127.0.0.1" if self.host in _WILDCARD_HOSTS else self.host
        is_ipv6 = ":" in host
        return f"http://[{host}]:{self.port}/" if is_ipv6 else f"http://{host}:{self.port}/"


class ShareLinkOptions(FrozenModel):
    """A share link's label, its lifetime in `days`, and whether it shows patient-level data."""

    label: str = define_option(
        "TEXT", "A label, such as the link's recipient.", "", max_length=MAX_NAME_LENGTH
    )
    days: int = define_option("N", "Days until it expires; by default 14.", 14, ge=1, le=365)
    patients: bool = False
