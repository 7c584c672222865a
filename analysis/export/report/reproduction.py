"""The input files of a run, and the commands that reproduce its results."""

import json
import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePath

from nicheboard.analysis.config.frozen_model import NAME_LIST_METAVAR, FrozenModel
from nicheboard.analysis.config.input_options import CLINICAL_OPTIONS, ColumnOptions
from nicheboard.analysis.config.option_flags import format_flag
from nicheboard.analysis.config.run_options import FindingOptions
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.data.provenance import UNNAMED, ClinicalFiles
from nicheboard.analysis.privacy.redacted_context import redact_context
from nicheboard.analysis.privacy.redacted_study import RedactedStudy
from nicheboard.analysis.readers.file_types import INPUT_PATH_PATTERN
from nicheboard.analysis.results.context import AnalysisContext

# The run settings that have a flag of their own. All others go into `--settings`.
_SETTINGS_WITH_FLAGS = {"method", "preset", "transform", "batch", "seed", "device"}
_SLIDES_PLACEHOLDER = "THE SLIDES' NAMES"
# More files than this are probably one per slide, so their names may be other ids of the slides.
_MAX_NAMED_FILES = 4


@dataclass(frozen=True)
class Reproduction:
    """How to reproduce the run of `context`.

    For a redacted study, placeholders replace the file names and options that could identify a
    patient or a slide.
    """

    context: AnalysisContext

    @property
    def hashes(self) -> list[tuple[str, str]]:
        """The name and SHA-256 of each input file, followed by clinical files attached later."""
        return [(self._get_display_name(name), digest) for name, digest in self._file_hashes]

    @property
    def command(self) -> str:
        """The shell command that repeats the run, with the study's current clinical table."""
        attach_commands = map(self._format_attach_command, self._clinical_files[1:])
        return " && ".join([self._format_run_command(), *attach_commands])

    @property
    def remarks(self) -> list[str]:
        """Notes on the placeholders in `command`, which the reader must fill in."""
        manifest = self.context.run.manifest
        remarks = []
        if UNNAMED in self._argument_names:
            remarks.append(
                "Capitals stand for tables without a known file name, such as DataFrames."
            )
        if any(self._get_display_name(name) != name for name, _ in self._file_hashes):
            remarks.append(
                "Names that could identify a patient are withheld; the hashes tell the files apart."
            )
        if manifest.celllens and manifest.celllens.channels:
            remarks.append("IMAGES is the directory of the slides' images, which have no hash.")
        if self._option_placeholders:
            remarks.append("Options that name slides are withheld.")
        if manifest.origin and not self._finding:
            remarks.append("The options of the finding are withheld.")
        if self.context.study.is_redacted and manifest.settings.slides:
            remarks.append("The names of the training slides are withheld.")
        return remarks

    def format_table_command(self, panel_name: str) -> str:
        """Return the command that writes a panel's table from the existing study."""
        options = _format_model_options(self.context.selection)
        return _format_command(["table", "STUDY", panel_name, *options])

    def _format_run_command(self) -> str:
        """Return the `run` or `apply` command, with the first clinical file."""
        manifest = self.context.run.manifest
        cell_files, origin = manifest.cell_files, manifest.origin
        arguments = ["apply", origin.study] if origin else ["run"]
        arguments += [self._get_display_name(name) or "CELLS" for name in cell_files.cells]

        paths = {"out": "NEW"}
        if self._clinical_files:
            paths["clinical"] = self._get_display_name(self._clinical_files[0].name) or "CLINICAL"
        if cell_files.slide_sheet is not None:
            paths["slide_sheet"] = self._get_display_name(cell_files.slide_sheet) or "SLIDE_SHEET"
        arguments += _format_options(paths)
        arguments += _format_model_options(self._build_column_options())

        if origin:
            arguments += _format_options({"run": origin.run, "scale": origin.scale})
            arguments += _format_model_options(self._finding) if self._finding else []
        else:
            arguments += self._format_settings()
        return _format_command(arguments)

    def _format_attach_command(self, files: ClinicalFiles) -> str:
        options = ColumnOptions(**files.columns.model_dump(include=set(CLINICAL_OPTIONS)))
        file_name = self._get_display_name(files.name) or "CLINICAL"
        return _format_command(
            ["attach", "NEW", "--clinical", file_name, *_format_model_options(options)]
        )

    def _build_column_options(self) -> ColumnOptions:
        """Combine the run's cell options with the options of the first clinical file."""
        cell_options = self.context.run.manifest.cell_files.columns
        clinical_files = self._clinical_files
        clinical_options = clinical_files[0].columns if clinical_files else ColumnOptions()
        changes = {name: getattr(clinical_options, name) for name in CLINICAL_OPTIONS}
        changes["keep"] = tuple(dict.fromkeys([*cell_options.keep, *clinical_options.keep]))
        return cell_options.model_copy(update=changes | self._option_placeholders)

    def _format_settings(self) -> list[str]:
        manifest = self.context.run.manifest
        settings = manifest.settings
        # The manifest has the transform and the device that "auto" resolved to.
        options = settings.model_dump(include=_SETTINGS_WITH_FLAGS)
        options |= {"transform": manifest.transform, "device": manifest.device}
        overrides = {
            name: value
            for name, value in settings.compute_overrides().items()
            if name not in _SETTINGS_WITH_FLAGS
        }
        if self.context.study.is_redacted and settings.slides:
            overrides["slides"] = [_SLIDES_PLACEHOLDER]
        if manifest.celllens and manifest.celllens.channels:
            nuclear, membrane = manifest.celllens.channels
            options |= {"images": "IMAGES", "nuclear": nuclear, "membrane": membrane}
        if overrides:
            options["settings"] = json.dumps(overrides)
        return list(
            _format_options({name: value for name, value in options.items() if value is not None})
        )

    def _get_display_name(self, file_name: str) -> str:
        return self._file_placeholders.get(file_name, file_name)

    @property
    def _clinical_files(self) -> list[ClinicalFiles]:
        """The files that make up the current clinical table, oldest first."""
        clinical = self.context.study.clinical
        return [*clinical.provenance.merged_into, clinical.provenance] if clinical else []

    @property
    def _argument_names(self) -> list[str | None]:
        """The file names that the user passed as cells, slide sheet and clinical tables."""
        cell_files = self.context.run.manifest.cell_files
        clinical_names = [files.name for files in self._clinical_files]
        return [*cell_files.cells, cell_files.slide_sheet, *clinical_names]

    @cached_property
    def _file_hashes(self) -> list[tuple[str, str]]:
        hashes = list(self.context.run.manifest.inputs.items())
        for files in self._clinical_files:
            hashes += files.hashes.items()
        return list(dict.fromkeys(hashes))

    @cached_property
    def _file_placeholders(self) -> dict[str, str]:
        """A name such as "input-1.csv" for each file name that a redacted study must not show."""
        study = self.context.study
        if not isinstance(study, RedactedStudy):
            return {}
        file_names = dict.fromkeys(filter(None, [*dict(self._file_hashes), *self._argument_names]))
        has_many_files = len(self._file_hashes) > _MAX_NAMED_FILES
        placeholders: dict[str, str] = {}
        for name in file_names:
            has_directory = PurePath(name).name != name
            if has_many_files or has_directory or study.id_redactor.is_identifying_file_name(name):
                placeholders[name] = f"input-{len(placeholders) + 1}{_find_extension(name)}"
        return placeholders

    @property
    def _option_placeholders(self) -> dict[str, object]:
        """A placeholder for each cell option whose value could name a slide of a redacted study."""
        study = self.context.study
        if not isinstance(study, RedactedStudy):
            return {}
        options = self.context.run.manifest.cell_files.columns
        placeholders: dict[str, object] = {}
        if any("=" in entry for entry in options.pixel_sizes):
            placeholders["pixel_sizes"] = ("SLIDE=UM",)
        _, _, overlap_value = (options.overlap or "").partition("=")
        if study.id_redactor.is_identifying_file_name(overlap_value):
            placeholders["overlap"] = "COL=VALUE"
        return placeholders

    @cached_property
    def _finding(self) -> FindingOptions | None:
        """The finding of an applied run, unless redaction refuses its conditions."""
        origin = self.context.run.manifest.origin
        if origin is None:
            return None
        finding = origin.finding
        if self.context.study.is_redacted:
            # A trait is a condition on patients, so `set_a` screens it in the same way.
            trait_conditions = (finding.finding_trait,) if finding.finding_trait else ()
            selection = finding.to_selection().model_copy(update={"set_a": trait_conditions})
            try:
                redact_context(replace(self.context, selection=selection))
            except InputError:
                return None
        return finding


def _format_command(arguments: list[str]) -> str:
    return shlex.join(["nicheboard", *arguments])


def _find_extension(file_name: str) -> str:
    """Return the extension of `file_name` if a reader knows it. Another could be part of an id."""
    match = re.search(INPUT_PATH_PATTERN, file_name, re.IGNORECASE)
    return match[0] if match else ""


def _format_model_options(model: FrozenModel) -> Iterator[str]:
    """Yield the flags and values of the fields of `model` that differ from their defaults."""
    fields = type(model).model_fields
    options = model.model_dump(exclude_defaults=True)
    for name, value in options.items():
        if fields[name].title == NAME_LIST_METAVAR:
            options[name] = ",".join(value) if isinstance(value, tuple) else value
    return _format_options(options)


def _format_options(options: Mapping[str, object]) -> Iterator[str]:
    """Yield the flag and the value of each option. The flag is repeated for a tuple's items."""
    for name, value in options.items():
        for item in value if isinstance(value, tuple) else (value,):
            yield format_flag(name)
            yield str(item)
