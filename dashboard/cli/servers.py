"""The commands that run until interrupted: the web server and the Celery worker."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from nicheboard.analysis.core.errors import InputError
from nicheboard.dashboard.settings import ServerSettings

from .options import add_model_options

commands = typer.Typer()


@commands.command()
@add_model_options(ServerSettings, ("data", "broker", "host", "port", "url", "proxies"))
def serve(
    folder: Annotated[
        Path | None, typer.Argument(help="A directory of studies, or one study.")
    ] = None,
    sign_in: Annotated[
        bool, typer.Option("--sign-in", help="Require accounts on loopback too.")
    ] = False,
    browser: Annotated[
        bool, typer.Option(help="Open a browser, if started from a desktop.")
    ] = True,
    **options: Any,
) -> None:
    """Serve the dashboard. On any address but loopback, users must sign in.

    Each option can come from the environment, as in NICHEBOARD_PORT or NICHEBOARD_FOLDER.
    """
    from nicheboard.dashboard.server.runner import run_server

    has_screen = sys.platform != "linux" or bool({"DISPLAY", "WAYLAND_DISPLAY"} & os.environ.keys())
    settings = ServerSettings.from_options(options | {"folder": folder, "sign_in": sign_in})
    run_server(settings, open_browser=browser and has_screen and sys.stderr.isatty())


@commands.command()
@add_model_options(ServerSettings, ("broker",))
def worker(
    folder: Annotated[
        Path | None, typer.Argument(help="The directory of studies, shared with the server.")
    ] = None,
    **options: Any,
) -> None:
    """Take the dashboard's jobs from a broker, and run them on this machine's GPUs or CPU."""
    settings = ServerSettings.from_options(options | {"folder": folder})
    if not settings.broker:
        raise InputError("A worker needs the broker's address. Give --broker redis://HOST:6379/0.")
    from nicheboard.analysis.jobs.broker import run_worker

    run_worker(settings.folder, settings.broker)
