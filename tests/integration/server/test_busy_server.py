"""One user's slow requests do not block other users."""

import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

from stored_studies import copy_stored_studies
from waitress.server import create_server

from nicheboard.analysis.results import scan_features
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.server.runner import _WAITRESS_OPTIONS
from nicheboard.dashboard.settings import ServerSettings

BROWSER_CONNECTION_COUNT = 6
TIMEOUT_SECONDS = 120


def test_server_responds_while_one_browser_waits_for_a_scan(tmp_path, monkeypatch):
    request_semaphore = threading.Semaphore(0)
    scan_started = threading.Event()
    scan_released = threading.Event()
    list_candidate_clusterings = scan_features.list_candidate_clusterings

    def wait_in_cellohood_scan(run):
        if not run.populations:
            scan_started.set()
            scan_released.wait()
        return list_candidate_clusterings(run)

    monkeypatch.setattr(scan_features, "list_candidate_clusterings", wait_in_cellohood_scan)
    application = create_app(ServerSettings(folder=copy_stored_studies(tmp_path))).server
    application.before_request(request_semaphore.release)
    server = create_server(application, host="127.0.0.1", port=0, **_WAITRESS_OPTIONS)
    threading.Thread(target=server.run, daemon=True).start()

    def get_status(path):
        url = f"http://127.0.0.1:{server.effective_port}{path}"
        with build_opener(ProxyHandler({})).open(url, timeout=TIMEOUT_SECONDS) as response:
            return response.status

    with ThreadPoolExecutor(BROWSER_CONNECTION_COUNT) as executor:
        try:
            paths = ["/study/cellohood/table/scan.csv"] * BROWSER_CONNECTION_COUNT
            statuses = executor.map(get_status, paths)
            assert all(request_semaphore.acquire(timeout=TIMEOUT_SECONDS) for _ in paths)
            assert scan_started.wait(TIMEOUT_SECONDS)
            assert get_status("/health") == 200
            assert get_status("/study/celllens/table/scan.csv") == 200
        finally:
            scan_released.set()
        assert set(statuses) == {200}
    server.close()
