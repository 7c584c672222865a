"""Build and parse every URL of the dashboard.

A page's URL is `<prefix>/study/<id>/<page>?<selection>`. An "href" is a URL without scheme and
host, which includes the prefix. The `*_ROUTE` patterns exclude the prefix.
"""

from dataclasses import dataclass, field
from typing import Final
from urllib.parse import parse_qs, quote, unquote, urlencode

import flask
from werkzeug.wrappers import Response

from nicheboard.analysis.config.selection import LIST_FIELDS, Selection
from nicheboard.analysis.core.errors import InputError

DEFAULT_PAGE: Final = "overview"

TABLE_ROUTE: Final = "/study/<study_id>/table/<name>.<any(csv, xlsx, h5ad):extension>"
REPORT_ROUTE: Final = "/study/<study_id>/report.html"
VIEW_ROUTE: Final = "/study/<study_id>/views/<view_id>"
ARCHIVE_ROUTE: Final = "/study/<study_id>/archive.zip"
UPLOAD_ROUTE: Final = "/new/<token>/<any(cells, clinical, slides, images, archive):slot>"
LINK_ROUTE: Final = "/link/<secret>"
SNAPSHOT_ROUTE: Final = "/shared/<link_id>"
SIGN_IN_ROUTE: Final = "/sign-in"
SIGN_OUT_ROUTE: Final = "/sign-out"

# The maximum size of the body of one request to UPLOAD_ROUTE.
UPLOAD_CHUNK_BYTES: Final = 2**24


@dataclass(frozen=True)
class PageUrl:
    """The URL of a page of a study, with a selection.

    `view_id` names the saved view that the page was opened from. Changing the selection writes a
    new query string without it.
    """

    study_id: str
    page: str = DEFAULT_PAGE
    selection: Selection = field(default_factory=Selection)
    view_id: str | None = None

    @property
    def path(self) -> str:
        """The page's href without the query string."""
        return f"{self._study_path}/{self.page}"

    @property
    def query(self) -> str:
        """The query string, starting with "?"."""
        view_parameter = f"&{urlencode({'view': self.view_id})}" if self.view_id else ""
        return to_query(self.selection) + view_parameter

    @property
    def href(self) -> str:
        """The page's path and query string."""
        return self.path + self.query

    @property
    def archive_href(self) -> str:
        """The href that downloads the study's archive."""
        return f"{self._study_path}/archive.zip"

    def build_table_href(self, panel_name: str, extension: str) -> str:
        """Return the href that downloads a panel's table under this selection."""
        return f"{self._study_path}/table/{panel_name}.{extension}{to_query(self.selection)}"

    def build_report_href(self, **parameters: object) -> str:
        """Return the href of a report under this selection.

        `parameters` are the fields of `ReportContents`, and `preview`. Empty ones are omitted.
        """
        query = urlencode({name: value for name, value in parameters.items() if value}, doseq=True)
        return f"{self._study_path}/report.html{to_query(self.selection)}&{query}".rstrip("&")

    def build_saved_view_href(self, view_id: str) -> str:
        """Return the short href that redirects to a saved view."""
        return f"{self._study_path}/views/{view_id}"

    @property
    def _study_path(self) -> str:
        return f"{get_home_url()}study/{quote(self.study_id, safe='')}"


@dataclass(frozen=True)
class DraftUrl:
    """The URL of the upload form of the draft `token`.

    The form creates a new study by default. With `study_id` it updates that study's clinical
    table, and with `is_archive` it imports an archive.
    """

    token: str
    study_id: str | None = None
    is_archive: bool = False

    @property
    def href(self) -> str:
        """The form's path and query string."""
        path = f"{get_home_url()}new/{self.token}"
        if self.study_id:
            return f"{path}?{urlencode({'study': self.study_id})}"
        return f"{path}?from=archive" if self.is_archive else path


def get_home_url() -> str:
    """Return the href of the Studies page: the prefix and a slash. Every href starts with it."""
    return f"{flask.request.script_root}/" if flask.has_request_context() else "/"


def to_absolute_url(href: str) -> str:
    """Prepend the configured public origin to `href`, or else the current request's origin."""
    request = flask.request
    origin = flask.current_app.config["ORIGIN"] or f"{request.scheme}://{request.host}"
    return f"{origin}{href}"


def build_route_href(route: str) -> str:
    """Return the href of a `route` without parameters, such as `SIGN_OUT_ROUTE`."""
    return get_home_url() + route.removeprefix("/")


def build_upload_href(token: str, slot: str) -> str:
    """Return the href to which the files of a draft's `slot` are uploaded."""
    return f"{get_home_url()}new/{token}/{slot}"


def build_share_link_href(secret: str) -> str:
    """Return the href of the share link with this `secret`."""
    return f"{get_home_url()}link/{secret}"


def build_sign_in_href(path: str, query: bytes) -> str:
    """Return the href of the sign-in page, which then redirects to the unprefixed `path`."""
    sign_in_href = build_route_href(SIGN_IN_ROUTE)
    destination = _quote_href(path, query)
    if destination == "/":
        return sign_in_href
    return f"{sign_in_href}?{urlencode({'next': destination})}"


def build_follow_href(study_id: str) -> str:
    """Return the href of the Studies page that opens `study_id` once its job has created it."""
    return f"{get_home_url()}?{urlencode({'follow': study_id})}"


def redirect_request(path: str) -> Response:
    """Redirect the current request to the unprefixed `path`, keeping its query string.

    Status 307 preserves the method and the body, and is not cached.
    """
    request = flask.request
    return flask.redirect(_quote_href(request.script_root + path, request.query_string), 307)


def split_path(pathname: str) -> list[str]:
    """Return the segments of `pathname` that follow the prefix."""
    relative_path = f"{pathname}/".removeprefix(get_home_url())
    return [segment for segment in relative_path.split("/") if segment]


def parse_href(href: str) -> PageUrl:
    """Parse the href of a study's page, or raise `InputError`."""
    pathname, _, search = href.partition("?")
    return parse_url(pathname, search)


def parse_url(pathname: str, search: str = "") -> PageUrl:
    """Parse the path and query string of a study's page, or raise `InputError`."""
    match split_path(pathname):
        case ["study", study_id]:
            page = DEFAULT_PAGE
        case ["study", study_id, page]:
            pass
        case _:
            raise InputError("There is no page at this address. Start from the list of studies.")
    return PageUrl(unquote(study_id), page, from_query(search), _get_parameter(search, "view"))


def parse_draft_url(pathname: str, search: str) -> DraftUrl | None:
    """Parse the URL of a draft's upload form. Return None for any other URL."""
    match split_path(pathname):
        case ["new", token]:
            is_archive = _get_parameter(search, "from") == "archive"
            return DraftUrl(token, _get_parameter(search, "study"), is_archive)
    return None


def parse_followed_study(search: str) -> str | None:
    """Return the study id in a query string from `build_follow_href`, if there is one."""
    return _get_parameter(search, "follow")


def to_query(selection: Selection) -> str:
    """Encode `selection` as a query string that starts with "?"."""
    return "?" + urlencode(selection.model_dump(exclude_none=True), doseq=True)


def from_query(search: str) -> Selection:
    """Decode a selection. Unknown parameters, which mail clients often add, are ignored."""
    values_by_field = {
        name: values if name in LIST_FIELDS else values[-1]
        for name, values in parse_qs(search.removeprefix("?")).items()
        if name in Selection.model_fields
    }
    return Selection.parse(values_by_field)


def parse_selection_changes(query: str) -> dict[str, object]:
    """Decode the changes to the selection in a click action. An empty value resets its field."""
    changes: dict[str, object] = {}
    for name, values in parse_qs(query, keep_blank_values=True).items():
        if name in LIST_FIELDS:
            changes[name] = [value for value in values if value]
        else:
            changes[name] = values[-1] or None
    return changes


def _get_parameter(search: str, name: str) -> str | None:
    """Return the last value of the query parameter `name`, or None if it is absent."""
    values = parse_qs(search.removeprefix("?")).get(name)
    return values[-1] if values else None


def _quote_href(path: str, encoded_query: bytes) -> str:
    return f"{quote(path)}?{quote(encoded_query, safe='=&%+')}".rstrip("?")
