"""The dashboard's entry point.

`python app.py` is equivalent to `nicheboard serve`. A WSGI server loads `app:server`, which is
configured by the `NICHEBOARD_*` environment variables.
"""

import sys

from nicheboard.analysis.jobs.scratch import redirect_temporary_files
from nicheboard.dashboard.cli import main
from nicheboard.dashboard.server.app import create_app
from nicheboard.dashboard.settings import ServerSettings

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]])
elif __name__ != "__mp_main__":  # a spawned background callback imports this script by that name
    settings = ServerSettings.from_options({})
    app = create_app(settings)
    redirect_temporary_files(settings.folder)
    server = app.server
