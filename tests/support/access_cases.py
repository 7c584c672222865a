"""A request for every route and callback, with the lowest role that may make it."""

import base64
from dataclasses import dataclass, field

from planted_ids import CELL_TYPE, NAME, PATIENT, SLIDE

from nicheboard.dashboard.auth.middleware import CALLBACK_ROUTE

# In order of increasing access to the study. An outsider has an account and owns another study.
# A "snapshot" holder has a link without patient-level data, and a "link" holder one with it.
PRINCIPALS = [
    *("anonymous", "expired", "revoked", "snapshot", "outsider"),
    *("link", "viewer", "editor", "owner"),
]
TOKEN = "a" * 32
PAGE_PATH = "/study/trial/overview"
PAGE_HREF = f"{PAGE_PATH}?k=4"
PAGE_STATE = {"pathname": PAGE_PATH, "search": "?k=4", "values": {"k": "4"}}
DRAFT = {"token": TOKEN, "study_id": "trial", "is_archive": False}
# Texts from the study that must never reach a principal without access to it.
STUDY_TEXTS = (CELL_TYPE, NAME, "Older", "os_months")


@dataclass
class AccessCase:
    """A request that succeeds for `minimum_role` and above, and is denied to all others.

    On success the response contains `expected_text` or, if that is None, the stored state changes.
    `expected_action` is the entry that the audit log gains.
    """

    minimum_role: str
    request: object
    expected_text: str | None = None
    match: dict = field(default_factory=dict)
    expected_action: str | None = None


def build_page_case(name, minimum_role, expected_text, search="?k=4"):
    request = [("url.pathname", f"/study/trial/{name}"), ("url.search", search)]
    return AccessCase(minimum_role, request, expected_text, expected_action="opened")


def build_panel_case(name, path, minimum_role, expected_text):
    request = [("url.search", "?k=4"), ("url.pathname", f"/study/trial/{path}")]
    return AccessCase(minimum_role, request, expected_text, {"panel": name}, "opened")


def build_table_case(name, minimum_role, expected_text):
    return AccessCase(
        minimum_role,
        [({"panel": name, "part": "table-request"}, PAGE_STATE)],
        expected_text,
        {"panel": name},
        "opened",
    )


def build_callback_cases(site):
    """Return the cases by callback. A request is the `values` of `build_callback_body`."""
    run_id = site.study.run_ids[0]
    view_id = site.study.views[0].id
    run_listing = ("runs-listed", {"link": f"{PAGE_PATH}?run={run_id}", "runs": []})
    name_inputs = [({"entry": kind, "number": 1}, "New") for kind in ("name", "class")]
    link_target = ("link-target", {"link": PAGE_HREF, "panels": ["cohort"]})
    report_inputs = [
        ("report-panels", ["cox"]),
        ("report-views", []),
        ("report-patient-panels", []),
        ("page-state", PAGE_STATE),
    ]
    member_inputs = [
        ("member-name.value", "outsider"),
        ("member-role", "Editor"),
        ("members-of", PAGE_HREF),
    ]
    rename_inputs = [
        ("study-dialog-submit", 1),
        ("study-dialog-text.value", "renamed"),
        ("study-dialog-state", {"action": "Rename", "study_id": "trial", "uid": site.study.uid}),
    ]

    def build_change_case(minimum_role, *request, match=None, expected_action="changed"):
        return AccessCase(minimum_role, list(request), None, match or {}, expected_action)

    return {
        "navigation.show_page": [
            build_page_case("neighbourhood", "link", NAME),
            build_page_case("tissue", "link", SLIDE),
            build_page_case("runs", "link", "withdrew"),
            build_page_case("views", "link", "Older"),
            build_page_case("people", "owner", "Make a read-only link"),
            AccessCase("link", [("url.pathname", "/")], "24 patients"),
            AccessCase(
                "editor",
                [("url.pathname", f"/new/{TOKEN}"), ("url.search", "?study=trial")],
                "Use this table",
            ),
        ],
        "selection.change_selection": [
            AccessCase(
                "link",
                [("changed-controls", {"page_state": PAGE_STATE, "values": {"k": "5"}})],
                site.study.run_ids[-1],
            )
        ],
        "click_navigation.apply_click_action": [
            AccessCase(
                "link",
                [
                    ("click-event", {"panel": "cox", "changes": "by=sex", "legend": False}),
                    ("page-state", PAGE_STATE),
                ],
                "survival",
            )
        ],
        "panels.show_panel": [
            build_panel_case("composition", "neighbourhoods", "link", CELL_TYPE),
            build_panel_case("slides", "slide-groups", "link", SLIDE),
        ],
        "panels.show_table": [
            build_table_case("names", "link", NAME),
            build_table_case("cells", "link", "Xw9Sld"),
        ],
        "names.save_names": [
            build_change_case(
                "editor",
                *name_inputs,
                ("name-form-state", {"link": PAGE_HREF, "values": {"name": [""], "class": [""]}}),
            )
        ],
        "gene_lists.attach_gene_list": [
            build_change_case(
                "editor",
                ("gene-list.contents", "data:," + base64.b64encode(b"Set\t\tCD3").decode()),
                ("gene-list.filename", "sets.gmt"),
                ("gene-list-of", {"link": PAGE_HREF, "kind": "gene_sets"}),
            )
        ],
        "studies.refresh_study_cards": [
            AccessCase("viewer", [("jobs-listed", 1), ("studies-listed", ["x"])], "24 patients")
        ],
        "run_list.refresh_run_list": [
            AccessCase("viewer", [("jobs-listed", 1), run_listing], "withdrew")
        ],
        "run_list.save_description": [
            build_change_case(
                "editor",
                ({"run": run_id, "run-part": "name"}, "New"),
                run_listing,
                match={"run": run_id},
            )
        ],
        "run_list.delete_run": [
            build_change_case("editor", ({"run": run_id, "run-part": "delete"}, 1), run_listing)
        ],
        "apply_form.preview_or_apply": [
            AccessCase("viewer", [("apply", 0), ("apply-from", PAGE_HREF)], "will be labelled")
        ],
        "retrain_form.preview_or_submit": [
            AccessCase(
                "editor",
                [("train", 0), ("train-from", {"study": "trial", "run": run_id})],
                "It trains",
            )
        ],
        "job_progress.poll_jobs": [AccessCase("viewer", [("jobs-tick", 1)], PATIENT)],
        "job_progress.follow_jobs": [
            AccessCase(
                "viewer", [("jobs-follow", {"study": None, "token": "x"})], site.queued_job.id
            )
        ],
        "job_progress.apply_job_action": [
            build_change_case("editor", ({"job": site.failed_job.id, "job-action": "Dismiss"}, 1))
        ],
        "saved_views.save_view": [
            build_change_case(
                "editor",
                ("save-view", 1),
                ("view-title", "New"),
                ("view-to-save", {"link": PAGE_HREF, "panels": ["cox"]}),
            )
        ],
        "saved_views.update_view": [
            build_change_case(
                "editor",
                ({"view": view_id, "view-part": "title"}, "New"),
                ("views-of", PAGE_HREF),
                match={"view": view_id},
            )
        ],
        "saved_views.delete_view": [
            build_change_case(
                "editor", ({"view": view_id, "view-part": "delete"}, 1), ("views-of", PAGE_HREF)
            )
        ],
        "reports.prepare_report": [
            AccessCase("link", report_inputs, "report.html"),
            AccessCase("link", [("report-patients", True), *report_inputs], "report.html"),
        ],
        "members.update_members": [
            build_change_case("owner", ("add-member", 1), *member_inputs, expected_action="shared"),
            build_change_case(
                "owner", ({"remove-member": "viewer"}, 1), *member_inputs, expected_action="shared"
            ),
        ],
        "share_links.prepare_link": [
            AccessCase(
                "owner", [("link-preview", 1), ("link-views", ["page"]), link_target], "preview="
            )
        ],
        "share_links.create_link": [
            build_change_case(
                "owner",
                ("make-link", 1),
                ("link-patients", True),
                link_target,
                expected_action="shared",
            )
        ],
        "studies.open_dialog": [
            AccessCase(
                "owner", [({"study": "trial", "study-action": "Delete"}, 1)], "cannot be undone"
            )
        ],
        "studies.submit_dialog": [AccessCase("owner", rename_inputs, "A queued or running job")],
        "share_links.update_link_list": [
            build_change_case(
                "owner",
                ({"revoke": site.link.id}, 1),
                ("links-of", PAGE_HREF),
                expected_action="shared",
            ),
            AccessCase("owner", [("link-made", 1), ("links-of", PAGE_HREF)], site.link.id),
        ],
        # The draft is the owner's. With the same token, other accounts get a separate, empty draft.
        "new_study.update_draft": [
            build_change_case(
                "owner",
                ({"slot": "clinical", "slot-part": "remove"}, 1),
                ("draft", DRAFT),
                expected_action=None,
            )
        ],
        "new_study.list_files": [
            AccessCase(
                "owner",
                [({"slot": "clinical", "slot-part": "files"}, 0), ("draft", DRAFT)],
                "newer.csv",
            )
        ],
        "new_study.render_review": [
            AccessCase("owner", [("revision", 1), ("draft", DRAFT)], "newer.csv")
        ],
        "new_study.submit_draft": [
            build_change_case("owner", ("submit-draft", 1), ("draft", DRAFT)),
            build_change_case(
                "owner",
                ("submit-draft", 1),
                ("draft", DRAFT | {"study_id": None, "is_archive": True}),
            ),
        ],
    }


def build_route_cases(site):
    """Return the cases by route. "anyone" and "guest" routes hold no data of any study."""
    root = "/study/trial"
    upload_href = f"/new/{'b' * 32}/cells?name=a.csv&offset=0&size=1&left=1"
    script_href = "/_dash-component-suites/dash/dcc/dash_core_components.js"
    return {
        "GET /assets/<path:filename>": [AccessCase("anyone", "/assets/logo.svg", "<svg")],
        "GET /bootstrap/<path:name>": [
            AccessCase("anyone", "/bootstrap/bootstrap.min.css", "Bootstrap")
        ],
        "GET /_dash-component-suites/<string:package_name>/<path:fingerprinted_path>": [
            AccessCase("anyone", script_href, "function")
        ],
        "GET /_favicon.ico": [AccessCase("anyone", "/_favicon.ico", "\0")],
        "GET /health": [AccessCase("anyone", "/health", '"ok"')],
        "GET /sign-in": [AccessCase("anyone", "/sign-in", "Password")],
        "POST /sign-in": [AccessCase("anyone", "/sign-in", "is wrong")],
        "POST /sign-out": [AccessCase("anyone", "/sign-out", "/sign-in")],
        "GET /link/<secret>": [AccessCase("anyone", f"/link/{site.link.id}", "has expired")],
        "GET /shared/<link_id>": [AccessCase("anyone", f"/shared/{site.link.id}", "/sign-in")],
        "GET /": [AccessCase("guest", "/", "_dash-config")],
        "GET /<path:path>": [AccessCase("guest", PAGE_PATH, "_dash-config")],
        "GET /_dash-layout": [AccessCase("guest", "/_dash-layout", "top-bar")],
        "GET /_dash-dependencies": [AccessCase("guest", "/_dash-dependencies", "top-bar")],
        "GET /_reload-hash": [AccessCase("member", "/_reload-hash", "reloadHash")],
        f"POST {CALLBACK_ROUTE}": [],
        "PUT /new/<token>/<any(cells, clinical, slides, images, archive):slot>": [
            AccessCase("member", upload_href, "204")
        ],
        "GET /study/<study_id>/views/<view_id>": [
            AccessCase("link", f"{root}/views/{site.study.views[0].id}", "survival"),
            AccessCase("link", f"{root}/views/{site.study.views[1].id}", SLIDE),
        ],
        "GET /study/<study_id>/table/<name>.<any(csv, xlsx, h5ad):extension>": [
            AccessCase(
                "link", f"{root}/table/composition.csv", CELL_TYPE, expected_action="exported"
            ),
            AccessCase(
                "link", f"{root}/table/composition.xlsx", CELL_TYPE, expected_action="exported"
            ),
            AccessCase("link", f"{root}/table/slides.csv", SLIDE, expected_action="exported"),
            AccessCase("link", f"{root}/table/cohort.h5ad", SLIDE, expected_action="exported"),
            AccessCase("link", f"{root}/table/cross-counts.csv?versus_study=trial", "other_group"),
        ],
        "GET /study/<study_id>/report.html": [
            AccessCase(
                "link",
                f"{root}/report.html?panels=composition",
                CELL_TYPE,
                expected_action="exported",
            ),
            AccessCase(
                "link",
                f"{root}/report.html?panels=slides&patients=true",
                SLIDE,
                expected_action="exported",
            ),
        ],
        "GET /study/<study_id>/archive.zip": [
            AccessCase("owner", f"{root}/archive.zip", SLIDE, expected_action="exported")
        ],
    }
