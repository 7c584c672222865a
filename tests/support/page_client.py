"""Drive a study's pages through their callbacks, without a browser."""

from callback_client import build_callback_body, post_callback

from nicheboard.dashboard.urls import from_query


class PageClient:
    """Holds a browser's state: the URL, the values of the controls and the page's components."""

    def __init__(self, app, link):
        self.app, self.client, self.page_state = app, app.server.test_client(), None
        self.open_link(link)

    @property
    def selection(self):
        return from_query(self.page_state["search"])

    def open_link(self, link):
        path, _, query = link.partition("?")
        values = [
            ("url.pathname", path),
            ("url.search", f"?{query}"),
            ("page-state.data", self.page_state),
        ]
        self.outputs = self._call_callback("navigation.show_page", values)
        self.page_state = self.outputs["page-state"]["data"]
        self.values = dict(self.page_state["values"])

    def set_control(self, field, value):
        assert field in self.values
        self.values[field] = value
        values = [("changed-controls", {"page_state": self.page_state, "values": self.values})]
        outputs = self._call_callback("selection.change_selection", values)
        if "changed-query" in outputs:
            self.open_link(self.page_state["pathname"] + outputs["changed-query"]["data"])
        self.outputs |= outputs

    def find_props(self, output_id, component_type):
        """Return the properties of each component of a type within an output."""
        components = iter_components(self.outputs.get(output_id, {}).get("children"))
        return [node["props"] for node in components if node["type"] == component_type]

    def _call_callback(self, name, values):
        response = post_callback(self.client, build_callback_body(self.app, name, values))
        return response.json["response"] if response.status_code != 204 else {}


def iter_components(node):
    if isinstance(node, list):
        for child in node:
            yield from iter_components(child)
    elif isinstance(node, dict):
        yield node
        yield from iter_components(node["props"].get("children"))
