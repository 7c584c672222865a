"""Drive the New study page through its callbacks, without a browser."""

from callback_client import build_callback_body, post_callback
from page_client import iter_components

from nicheboard.analysis.jobs.drafts import DRAFTS_DIRECTORY_NAME, Draft, generate_draft_token
from nicheboard.analysis.jobs.queue import JobQueue
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings
from nicheboard.dashboard.urls import build_upload_href


class NewStudyPage:
    """A client for one New study page. With `study_id`, it updates that study's clinical table."""

    def __init__(self, root, study_id=None):
        self.app = create_app(ServerSettings(folder=root, data=root / "data"))
        self.token = generate_draft_token()
        self.queue = JobQueue(root)
        self.draft = Draft.from_token(root / DRAFTS_DIRECTORY_NAME, self.token)
        self.url_fields = {"token": self.token, "study_id": study_id, "is_archive": False}
        self.outputs, self.values = {}, {}

    def upload_file(self, data, name="cells.csv", slot="cells", **query_overrides):
        query = {"name": name, "offset": 0, "size": len(data), "left": len(data)} | query_overrides
        client = self.app.server.test_client()
        return client.put(build_upload_href(self.token, slot), query_string=query, data=data)

    def upload_table(self, table, slot):
        self.upload_file(table.to_csv(index=False).encode(), f"{slot}.csv", slot)
        self.refresh_review()

    def click_button(
        self, button, name="trial", callback="new_study.submit_draft", value=1, **unsent_values
    ):
        """Click `button`. `unsent_values` are control values that have not reached the server."""
        controls = [(_build_control_id(field), value) for field, value in unsent_values.items()]
        return self._call_callback(callback, (button, value), ("study-name", name), *controls)

    def select_path(self, slot, name):
        return self.click_button(
            {"slot": slot, "slot-part": "pick"}, callback="new_study.update_draft", value=name
        )

    def set_choice(self, field, value, is_redrawn=True):
        """Set the control of `field` and, if `is_redrawn`, render the review again."""
        assert field in self.values
        self._call_callback("new_study.update_draft", (_build_control_id(field), value))
        if is_redrawn:
            self.refresh_review()

    def refresh_review(self):
        response = self._call_callback("new_study.render_review", ("revision", 1))
        self.outputs = response.json["response"]
        self.values = self.outputs["rendered-choices"]["data"]

    def list_buttons(self, slot):
        """Return the id of each button in a slot's list of files, by its label."""
        response = self._call_callback(
            "new_study.list_files", ({"slot": slot, "slot-part": "files"}, 0)
        )
        (output,) = response.json["response"].values()
        buttons = [
            node["props"]
            for node in iter_components(output["children"])
            if node["type"] == "Button"
        ]
        return {button["aria-label"]: button["id"] for button in buttons}

    def remove_file(self, slot, name):
        return self.click_button(
            self.list_buttons(slot)[f"Remove {name}"], callback="new_study.update_draft"
        )

    def read_files(self, slot="cells"):
        return {path.name: path.read_bytes() for path in self.draft.list_entries(slot)}

    @property
    def is_ready(self):
        return not self.outputs["submit-draft"]["disabled"]

    def get_visible_text(self, output_id):
        """Return the text of an output, without its collapsed sections."""
        return " ".join(_iter_visible_text(self.outputs[output_id]["children"]))

    def get_options(self, field):
        (control,) = (
            node["props"]
            for node in iter_components(self.outputs["review"]["children"])
            if isinstance(node_id := node["props"].get("id"), dict) and node_id["choice"] == field
        )
        return [
            option["value"] if isinstance(option, dict) else option for option in control["options"]
        ]

    def get_slide_rows(self):
        nodes = iter_components(self.outputs["summary"]["children"])
        (grid,) = (node["props"] for node in nodes if node["type"] == "AgGrid")
        fields = [column["field"] for column in grid["columnDefs"]]
        return [[row[field] for field in fields] for row in grid["rowData"]]

    def _call_callback(self, callback, *values):
        values = [*values, ("draft", self.url_fields), ("rendered-choices", self.values)]
        return post_callback(
            self.app.server.test_client(), build_callback_body(self.app, callback, values)
        )


def _build_control_id(field):
    return {"choice": field, "widget": "menu"}


def _iter_visible_text(node):
    if isinstance(node, str):
        yield node
    elif isinstance(node, list):
        for child in node:
            yield from _iter_visible_text(child)
    elif node and node["type"] != "Details":
        yield from _iter_visible_text(node["props"].get("children"))
