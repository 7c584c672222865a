"""Call a server's routes and callbacks through the Flask test client, without a browser."""

import json

from dash import stringify_id

from nicheboard.dashboard.auth.middleware import CALLBACK_ROUTE
from nicheboard.dashboard.auth.roles import StudyKey
from nicheboard.dashboard.services.study_service import open_team
from nicheboard.dashboard.settings import ShareLinkOptions

PASSWORD = "correct horse battery"


def get_callback_keys(app):
    """Return the key of each server-side callback in `app`, by "module.function"."""
    functions = {
        key: spec["callback"] for key, spec in app.callback_map.items() if "callback" in spec
    }
    return {
        f"{function.__module__.rpartition('.')[2]}.{function.__name__}": key
        for key, function in functions.items()
    }


def build_callback_body(app, name, values, match=None):
    """Return the JSON body of a request to the callback `name`.

    `values` pairs component ids, or "id.property", with their values. The first pair triggers the
    callback. `match` has the values of the MATCH wildcards in pattern-matching ids.
    """
    key = get_callback_keys(app)[name]
    spec = app.callback_map[key]
    changed_ids = []

    def build_argument(component_id, property_name):
        if isinstance(component_id, str) and component_id.startswith("{"):
            component_id = {
                field: match[field] if value == ["MATCH"] else value
                for field, value in json.loads(component_id).items()
            }
            if ["ALL"] in component_id.values():
                return [
                    build_argument(value_id, property_name)
                    for value_id, _ in values
                    if _is_pattern_match(value_id, component_id)
                ]
        accepted_ids = (component_id, f"{component_id}.{property_name}")
        index = next((i for i, pair in enumerate(values) if pair[0] in accepted_ids), None)
        if index == 0:
            changed_ids.append(f"{stringify_id(component_id)}.{property_name}")
        value = None if index is None else values[index][1]
        return {"id": component_id, "property": property_name, "value": value}

    inputs = [build_argument(item["id"], item["property"]) for item in spec["inputs"]]
    state = [build_argument(item["id"], item["property"]) for item in spec["state"]]
    changed_inputs = changed_ids[:1]
    output_keys = [] if spec["no_output"] else key.strip(".").split("...")
    outputs = [build_argument(*output_key.rsplit(".", 1)) for output_key in output_keys]
    return {
        "output": key,
        "outputs": outputs if key.startswith("..") or not outputs else outputs[0],
        "inputs": inputs,
        "state": state,
        "changedPropIds": changed_inputs,
    }


def _is_pattern_match(component_id, pattern):
    has_same_keys = isinstance(component_id, dict) and component_id.keys() == pattern.keys()
    return has_same_keys and all(pattern[key] in (["ALL"], component_id[key]) for key in pattern)


def build_page_body(app, path, search=""):
    return build_callback_body(
        app, "navigation.show_page", [("url.pathname", path), ("url.search", search)]
    )


def build_panel_body(app, name, path, search=""):
    values = [("url.search", search), ("url.pathname", path)]
    return build_callback_body(app, "panels.show_panel", values, {"panel": name})


def post_callback(client, body):
    return client.post(CALLBACK_ROUTE, json=body)


def get_study_key(study):
    return StudyKey(study.name, study.uid)


def add_member(study, name, role):
    """Create the account `name` with `PASSWORD`, and give it `role` in `study`."""
    team = open_team(study.directory)
    team.accounts.add_account(name, PASSWORD)
    team.roles.set_role(get_study_key(study), team.accounts.find_account(name), role)


def create_link(study, query="", **link_options):
    """Return a link to a study's Overview, and its path."""
    links = open_team(study.directory).links
    link, secret = links.create_link(
        get_study_key(study), "overview", query, ShareLinkOptions(**link_options), None
    )
    return link, f"/link/{secret}"


def click_link_buttons(app, client, link, panels, selected, digest=None, **choices):
    """Click Preview, unless `digest` is set, and then create the link. Return both responses."""
    values = [
        ("link-target", {"link": link, "panels": panels}),
        ("link-views", selected),
        *((f"link-{name.replace('_', '-')}", value) for name, value in choices.items()),
    ]
    preview = None
    if digest is None:
        body = build_callback_body(app, "share_links.prepare_link", [("link-preview", 1), *values])
        preview = post_callback(client, body).json["response"]
        digest = preview["link-digest"]["data"]
    values = [("make-link", 1), ("link-digest", digest), *values]
    body = build_callback_body(app, "share_links.create_link", values)
    return preview, post_callback(client, body)


def sign_in(client, name, password=PASSWORD, **options):
    return client.post("/sign-in", data={"name": name, "password": password}, **options)


def create_client(app, account):
    """Return a test client that is signed in as `account`."""
    client = app.server.test_client()
    sign_in(client, account)
    return client
