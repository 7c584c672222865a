"""Building and parsing the dashboard's URLs."""

from hypothesis import given
from hypothesis import strategies as st

from nicheboard.analysis.config.selection import Selection
from nicheboard.dashboard.urls import PageUrl, parse_href

TEXTS = st.text(min_size=1, max_size=12)


@given(TEXTS, st.sampled_from([1, 50, 75, 100]), st.integers(2, 99), TEXTS, st.lists(TEXTS))
def test_parse_href_inverts_page_url(study_id, level, k, by, covariates):
    selection = Selection(level=level, k=k, by=by, covariates=covariates)
    url = PageUrl(study_id, "survival", selection)
    assert parse_href(url.href) == url
