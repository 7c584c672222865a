"""The operator's commands: accounts, roles, links and the log."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from nicheboard.analysis.config.run_options import ReportContents
from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.core.errors import InputError
from nicheboard.dashboard.settings import ServerSettings, ShareLinkOptions

from .exports import IdsCheckedOption
from .options import StudyArgument, add_model_options, print_rows, split_name_lists

if TYPE_CHECKING:
    from nicheboard.dashboard.auth.team import Team
    from nicheboard.dashboard.services.sharing_service import SharingService

commands = typer.Typer()
users = typer.Typer(help="Manage the accounts of a team server.", no_args_is_help=True)
commands.add_typer(users, name="users")

AccountNameArgument = Annotated[str, typer.Argument(help="The account's name.")]
RootDirectoryOption = Annotated[
    Path | None,
    typer.Option("--folder", metavar="FOLDER", help="The directory of studies, as for serve."),
]


@users.command()
def add(name: AccountNameArgument, folder: RootDirectoryOption = None) -> None:
    """Add an account. Its password is asked for, or read from standard input."""
    team = _open_team(folder)
    team.accounts.add_account(name, _read_password())
    _record_account_change(team, f"added the account {team.accounts.find_account(name).name}")


@users.command()
def password(name: AccountNameArgument, folder: RootDirectoryOption = None) -> None:
    """Set a new password, which signs the account out everywhere."""
    team = _open_team(folder).require_accounts()
    account = team.accounts.find_account(name)
    team.accounts.set_password(name, _read_password())
    _record_account_change(team, f"set the password of {account.name}")


@users.command()
def remove(name: AccountNameArgument, folder: RootDirectoryOption = None) -> None:
    """Remove an account, with its roles and the links that it created. Its studies stay."""
    from nicheboard.dashboard.services.sharing_service import report_unowned_studies

    team = _open_team(folder).require_accounts()
    account = team.accounts.find_account(name)
    team.accounts.remove_account(name)
    _record_account_change(team, f"removed the account {account.name}")
    report_unowned_studies(team.directory)


@users.command("list")
def list_users(folder: RootDirectoryOption = None) -> None:
    """List the accounts."""
    for name in _open_team(folder).require_accounts().accounts.list_names():
        typer.echo(name)


@commands.command()
def share(
    study: StudyArgument,
    name: Annotated[
        str | None, typer.Argument(help="An account; without one, nothing changes.")
    ] = None,
    role: Annotated[
        Literal["owner", "editor", "viewer", "none"] | None,
        typer.Option(help="By default, a new member is a viewer."),
    ] = None,
) -> None:
    """Give an account a role in a study, and list its members."""
    from nicheboard.dashboard.services.sharing_service import report_unowned_studies

    sharing = _open_sharing_service(study)
    if name and role:
        sharing.set_role(name, None if role == "none" else role)
    elif name and sharing.team.accounts.find_account(name).name not in sharing.list_members():
        sharing.set_role(name, "viewer")
    report_unowned_studies(study)
    print_rows(("name", "role"), sharing.list_members().items())


@commands.command()
@add_model_options(Selection)
@add_model_options(ReportContents, ("panels", "views"))
@add_model_options(ServerSettings, ("url",))
@add_model_options(ShareLinkOptions, ("label", "days"))
def link(
    study: StudyArgument,
    patients: Annotated[
        bool, typer.Option("--patients", help="Open the whole study, with patient-level data.")
    ] = False,
    ids_checked: IdsCheckedOption = False,
    **options: Any,
) -> None:
    """Create a read-only link, and print it. It is not shown again.

    It shows the given panels and saved views as they are now, or else the Overview. To preview
    them, give the same options to `nicheboard report`.
    """
    from nicheboard.analysis.export.report.sections import OVERVIEW_PANELS
    from nicheboard.dashboard.urls import build_share_link_href

    server = ServerSettings.from_options({"url": options.pop("url")})
    options = split_name_lists(ReportContents, split_name_lists(Selection, options))
    options |= {"patients": patients, "ids_checked": ids_checked}
    link_options = ShareLinkOptions.pop_from_options(options)
    contents = ReportContents.pop_from_options(options)
    if patients and not contents.is_default:
        raise InputError("A link with --patients opens the whole study. Omit --panels and --views.")
    if contents.is_default:
        contents = contents.model_copy(update={"panels": OVERVIEW_PANELS})
    sharing = _open_sharing_service(study, Selection.parse(options))
    snapshot = None if patients else sharing.build_snapshot(contents)
    share_link, secret = sharing.create_link(link_options, snapshot)
    typer.echo(server.home_url.rstrip("/") + build_share_link_href(secret))
    typer.echo(
        f"Made {share_link}, until {share_link.expires:%Y-%m-%d %H:%M} UTC. "
        f"It shows {share_link.description}.",
        err=True,
    )
    if not server.url:
        typer.echo("No --url was given. Put the server's address before /link/.", err=True)


@commands.command()
def links(
    study: StudyArgument,
    revoke: Annotated[str | None, typer.Option(metavar="ID", help="End this link.")] = None,
) -> None:
    """List a study's read-only links, or revoke one."""
    sharing = _open_sharing_service(study)
    if revoke:
        sharing.revoke_link(revoke)
    rows = [
        (
            share_link.id,
            share_link.label,
            share_link.status,
            f"{share_link.expires:%Y-%m-%d %H:%M}",
            share_link.includes_patient_data,
        )
        for share_link in sharing.list_links()
    ]
    print_rows(("id", "label", "status", "expires", "patients"), rows)


@commands.command()
def log(
    folder: Annotated[
        Path | None, typer.Argument(help="A directory of studies, or one study.")
    ] = None,
) -> None:
    """Write who opened, changed or exported what as CSV, the newest first."""
    from nicheboard.analysis.export.tables import write_csv

    team = _open_team(folder).require_accounts()
    if folder and folder != team.directory:  # one study of the team
        entries = _open_sharing_service(folder).read_audit_log()
    else:
        entries = team.audit_log.read_table()
    write_csv(entries, sys.stdout.buffer)


def _open_team(directory: Path | None) -> Team:
    from nicheboard.dashboard.services.study_service import open_team

    return open_team(ServerSettings.from_options({"folder": directory}).folder)


def _open_sharing_service(directory: Path, selection: Selection | None = None) -> SharingService:
    from nicheboard.analysis import Study
    from nicheboard.dashboard.auth.principals import LOCAL_PRINCIPAL
    from nicheboard.dashboard.services.sharing_service import SharingService
    from nicheboard.dashboard.services.study_request import StudyRequest
    from nicheboard.dashboard.services.study_service import StudyService, open_team
    from nicheboard.dashboard.urls import PageUrl

    study = Study(directory)
    service = StudyService(study.directory, team=open_team(study.directory).require_accounts())
    url = PageUrl(study.name, selection=selection or Selection())
    return SharingService.from_request(StudyRequest(service, LOCAL_PRINCIPAL, url))


def _read_password() -> str:
    """Prompt or read stdin. An option would show in the shell history and the process list."""
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


def _record_account_change(team: Team, action: str) -> None:
    from nicheboard.dashboard.auth.audit_log import NO_STUDY

    team.audit_log.add_entry("the operator", "", "account", NO_STUDY, action)
    typer.echo(f"Done: {action}, for the studies in {team.directory.absolute()}.", err=True)
