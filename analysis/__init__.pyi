# The public API. `lazy_loader` reads this stub at run time, and type checkers read it too.

from .core.errors import InputError as InputError
from .core.progress import Progress as Progress
from .export.annotated_data import annotate as annotate
from .export.annotated_data import to_anndata as to_anndata
from .export.report.document import report as report
from .export.saved_views import save_view as save_view
from .intake.attachments import attach as attach
from .intake.inspection import inspect as inspect
from .jobs.lifecycle.studies import delete_study as delete_study
from .jobs.lifecycle.studies import rename_study as rename_study
from .panels.catalogue import panel as panel
from .panels.catalogue import table as table
from .pipeline.apply_run import apply as apply
from .pipeline.create_study import run as run
from .pipeline.retrain_study import retrain as retrain
from .results.cluster_names import rename as rename
from .simulation.cohort import simulate as simulate
from .storage.archive import pack as pack
from .storage.archive import unpack as unpack
from .storage.clinical_history import delete_clinical_version as delete_clinical_version
from .storage.clinical_history import list_clinical_versions as list_clinical_versions
from .storage.clinical_history import restore_clinical as restore_clinical
from .storage.study import Study as Study
