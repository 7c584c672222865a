"""Nicheboard's Python interface, whose names are listed in `__init__.pyi`.

Each name is imported on first use, so torch is loaded only when a run starts.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
