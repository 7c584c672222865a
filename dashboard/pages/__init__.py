"""The pages of the dashboard: one module for each navbar section. No page imports another.

To add a page, add a module with a `PAGES` tuple of `PageSpec`. It is discovered automatically.
"""

import importlib
import pkgutil
from typing import Final

from nicheboard.dashboard.components.page_spec import PageSpec


def _discover_pages() -> list[PageSpec]:
    """Return the pages of all modules in this package, in the order of the navbar and its tabs."""
    pages: list[PageSpec] = []
    for module_info in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{module_info.name}")
        pages += getattr(module, "PAGES", ())  # pages outside a study, such as Studies, have none
    return sorted(pages, key=lambda page: page.section.position)


PAGES_BY_PATH: Final = {page.path: page for page in _discover_pages()}
PAGE_PATH_BY_PANEL: Final = {
    panel_name: page.path for page in PAGES_BY_PATH.values() for panel_name in page.panels
}
