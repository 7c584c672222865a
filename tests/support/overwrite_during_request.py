"""Truncate a mapped file while a server reads it: `overwrite_during_request.py STUDY SCENARIO`.

It runs in a process of its own, which SIGBUS would kill. It prints the responses as JSON.
"""

import json
import mmap
import sys
from pathlib import Path

from callback_client import build_callback_body, post_callback

from nicheboard.analysis import Study
from nicheboard.analysis.core.parallel import map_in_threads
from nicheboard.analysis.results import neighbourhoods
from nicheboard.dashboard.auth.middleware import CALLBACK_ROUTE
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings

study = Study(sys.argv[1])
scenario = sys.argv[2]
app = create_app(ServerSettings(folder=study.directory.parent))
client = app.server.test_client()
path = study.directory / "runs" / study.run_ids[-1] / "cell_embedding.npy"
content = path.read_bytes()
fit_centroids = neighbourhoods.fit_centroids
url = f"/study/{study.name}/table/names.csv?k=13"  # outside the sweep, so that it reads the file
responses = []


def overwrite_and_fit(sample, *arguments):
    """On the first call, truncate and rewrite the file as `cp` does, and read it in between."""
    neighbourhoods.fit_centroids = fit_centroids
    embedding = Study(study.directory).read_run().embeddings["cell"]
    path.write_bytes(b"")
    total = sum(
        map_in_threads(lambda rows: float(abs(rows).sum()), [embedding[:99], embedding[99:]])
    )
    assert total == 0
    if scenario != "truncated":
        path.write_bytes(content)
    return fit_centroids(sample[:, ::-1].copy(), *arguments)  # a deliberately wrong result


if scenario == "foreign":
    with Path(study.directory, "other").open("w+b") as file:
        file.truncate(mmap.PAGESIZE)
        mapping = mmap.mmap(file.fileno(), 0)
        file.truncate(0)
        print(mapping[0])
elif scenario == "naming":
    neighbourhoods.fit_centroids = overwrite_and_fit
    link = f"/study/{study.name}/names?k=13"
    values = [({"entry": kind, "number": 1}, "Nest") for kind in ("name", "class")]
    values.append(("name-form-state", {"link": link, "values": {"name": [""], "class": [""]}}))
    body = build_callback_body(app, "names.save_names", values)
    assert post_callback(client, body).status_code == 307
    assert "cell.75.13" not in study.read_cluster_names(study.run_ids[-1])
    responses.append(client.post(CALLBACK_ROUTE, json=body))
else:
    neighbourhoods.fit_centroids = overwrite_and_fit
    responses.append(client.get(url, follow_redirects=True))
    responses.append(client.get("/health"))
    path.write_bytes(content)
    responses.append(client.get(url))
print(json.dumps([(response.status_code, response.text) for response in responses]))
