"""The commands that inspect or simulate a cohort, and those that create a run."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from nicheboard.analysis.config.input_options import ColumnOptions, ImageOptions
from nicheboard.analysis.config.method_specs import Method
from nicheboard.analysis.config.option_flags import format_flag
from nicheboard.analysis.config.option_types import DeviceName, Preset, TransformName
from nicheboard.analysis.config.run_options import FindingOptions, RetrainOptions, TransferOptions
from nicheboard.analysis.config.settings import RunSettings
from nicheboard.analysis.core.errors import InputError

from .options import StudyArgument, add_model_options, build_option, split_name_lists
from .run_settings import parse_run_settings

commands = typer.Typer()

SeedOption = Annotated[
    int, build_option("N", "The same seed gives the same result on the same machine.")
]
ClinicalOption = Annotated[
    Path | None, build_option("FILE", "The clinical table, such as CSV or Excel.")
]
SlideSheetOption = Annotated[
    Path | None, build_option("FILE", "A table that maps slides to patients.")
]
TransformOption = Annotated[TransformName, typer.Option(help="How to scale markers.")]

_DEFAULTS = RunSettings()


@commands.command()
@add_model_options(ColumnOptions)
def inspect(
    paths: Annotated[list[Path], typer.Argument(help="Cells, a clinical table, or both.")],
    clinical: ClinicalOption = None,
    slide_sheet: SlideSheetOption = None,
    transform: TransformOption = _DEFAULTS.transform,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON instead of text.")] = False,
    **options: Any,
) -> None:
    """Show what would be read from these files, without running anything."""
    from nicheboard.analysis import inspect

    columns = split_name_lists(ColumnOptions, options)
    report = inspect(paths, clinical, slide_sheet=slide_sheet, transform=transform, **columns)
    typer.echo(json.dumps(report.to_dict(), indent=1) if as_json else report)


@commands.command()
@add_model_options(ImageOptions)
@add_model_options(ColumnOptions)
def run(
    context: typer.Context,
    cells: Annotated[list[Path], typer.Argument(help="Files, directories or archives of cells.")],
    out: Annotated[Path, build_option("STUDY", "A new directory, or a study of the same cells.")],
    clinical: ClinicalOption = None,
    slide_sheet: SlideSheetOption = None,
    transform: TransformOption = _DEFAULTS.transform,
    method: Annotated[
        Method, typer.Option(help="celllens also finds cell populations.")
    ] = _DEFAULTS.method,
    preset: Annotated[
        Preset, typer.Option(help="paper: as published; hours on a CPU.")
    ] = _DEFAULTS.preset,
    batch: Annotated[str | None, build_option("COL", "Correct for this column's batches.")] = None,
    seed: SeedOption = _DEFAULTS.seed,
    device: Annotated[
        DeviceName, typer.Option(help="auto: CUDA if it is available.")
    ] = _DEFAULTS.device,
    settings: Annotated[
        str, build_option("JSON", 'Further settings: {"training": {"steps": 2000}}.')
    ] = "{}",
    **options: Any,
) -> None:
    """Find a cohort's neighbourhoods and store them as a study.

    Omitted options are inferred from the data and printed.
    """
    from nicheboard.analysis.pipeline.cohort_sources import CohortSources
    from nicheboard.analysis.pipeline.create_study import create_run

    # The options from `transform` to `device` are read from `context`.
    run_settings = parse_run_settings(context, settings)
    options = split_name_lists(ColumnOptions, options)
    sources = CohortSources.from_options(cells, clinical, slide_sheet, options)
    study = create_run(sources, out, run_settings)
    typer.echo(f"Saved run {study.run_ids[-1]}. To explore it: nicheboard serve {out}", err=True)


@commands.command()
@add_model_options(RetrainOptions)
def retrain(study: StudyArgument, **options: Any) -> None:
    """Add a run with other settings to a study. Omitted options keep the earlier run's values."""
    from nicheboard.analysis import retrain

    run_id = retrain(study, **split_name_lists(RetrainOptions, options))
    typer.echo(f"Saved run {run_id}. To compare: nicheboard table {study} agreement", err=True)


@commands.command()
@add_model_options(ImageOptions)
@add_model_options(ColumnOptions)
@add_model_options(FindingOptions)
@add_model_options(TransferOptions)
def apply(
    study: StudyArgument,
    cells: Annotated[list[Path], typer.Argument(help="The other cohort's cells.")],
    out: Annotated[Path, build_option("NEW", "The directory of the other cohort's study.")],
    clinical: ClinicalOption = None,
    slide_sheet: SlideSheetOption = None,
    **options: Any,
) -> None:
    """Label another cohort with a frozen run, and test one finding there."""
    from nicheboard.analysis import Study, panel
    from nicheboard.analysis.pipeline.apply_run import apply_run
    from nicheboard.analysis.pipeline.cohort_sources import CohortSources

    options = split_name_lists(FindingOptions, split_name_lists(ColumnOptions, options))
    source_study = Study(study)
    sources = CohortSources.from_options(cells, clinical, slide_sheet, options)
    finding = FindingOptions.pop_from_options(options)
    transfer = TransferOptions.parse(options)
    new_study = apply_run(source_study, sources, out, transfer, finding)
    typer.echo(panel(new_study, "unfamiliar").sentence, err=True)
    if finding.finding:
        try:
            typer.echo(panel(new_study, "validation").sentence, err=True)
        except InputError as error:
            reason = error.format_message(format_flag)
            typer.echo(f"The finding is not tested yet. {reason}", err=True)
    typer.echo(f"Saved. To explore it: nicheboard serve {out}", err=True)


@commands.command()
def simulate(
    cells: Annotated[int, build_option("N", "The total number of cells.")],
    slides: Annotated[int, build_option("N", "The number of slides; a patient has two.")],
    markers: Annotated[int, build_option("N", "The number of markers; 0 gives only cell types.")],
    out: Annotated[Path, build_option("FOLDER", "Where to write cells.parquet and clinical.csv.")],
    seed: SeedOption = _DEFAULTS.seed,
) -> None:
    """Write a simulated cohort with planted neighbourhoods and a planted survival effect."""
    from nicheboard.analysis import simulate
    from nicheboard.analysis.core.progress_bars import show_progress_bars

    with show_progress_bars() as progress:
        cohort = simulate(cells, slides, markers, seed, progress)
        cells_path, clinical_path = cohort.write_files(out)
    typer.echo(f"Wrote a simulated cohort: {cells_path} and {clinical_path}", err=True)
