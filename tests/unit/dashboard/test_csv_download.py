"""The CSV download of a panel."""

import codecs

from stored_studies import copy_stored_studies

from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings


def test_csv_download_starts_with_the_byte_order_mark_that_excel_needs(tmp_path):
    settings = ServerSettings(folder=copy_stored_studies(tmp_path), sign_in=False)
    response = create_app(settings).server.test_client().get("/study/cellohood/table/cells.csv")
    assert response.data.startswith(codecs.BOM_UTF8 + b"slide,")
    assert "·" in response.data.decode("utf-8-sig")
