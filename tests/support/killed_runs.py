"""Retrain a study, killed at each stage in turn: `killed_runs.py STUDY CHECKPOINT_DIRECTORY`.

Each attempt is a fork, so that torch is imported once. It prints the stages that it computed.
"""

import json
import os
import signal
import sys
from functools import partial
from pathlib import Path

import nicheboard.analysis.pipeline.fit_run  # noqa: F401
from nicheboard.analysis import Progress, Study, retrain, table
from nicheboard.analysis.core.progress import RunStage
from nicheboard.analysis.storage import run

PARTLY_SAVED, SAVED = "partly saved", "saved"
KILL_POINTS = [
    RunStage.TRANSFORMING_MARKERS,
    RunStage.FINDING_BAGS,
    RunStage.TRAINING,
    RunStage.EMBEDDING,
    RunStage.SWEEPING_K,
    RunStage.GROUPING_SLIDES,
    RunStage.SAVING,
    PARTLY_SAVED,
    SAVED,
]


class KillingProgress(Progress):
    """Prints the stages so far and kills the process when it reaches `kill_point`."""

    def __init__(self, kill_point, checkpoint_directory):
        self.kill_point = kill_point
        self.checkpoint_directory = checkpoint_directory
        self.stages = {}

    def update(self, stage, done=0, total=0):
        self.stages[stage] = True
        if stage == self.kill_point:
            print(json.dumps(list(self.stages)), flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

    def report_completion(self, run_id):
        self.update(SAVED)


def call_in_fork(function):
    """Return the exit code of a child process that calls `function`."""
    if not (child_pid := os.fork()):
        function()
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1])


def retrain_until(study_directory, checkpoint_directory, kill_point):
    progress = KillingProgress(kill_point, checkpoint_directory)
    if kill_point == PARTLY_SAVED:
        run.write_summaries = lambda *_: progress.update(PARTLY_SAVED)
    retrain(study_directory, seed=3, progress=progress)


def check_study(study_directory, expected_run_count):
    study = Study(study_directory)
    assert len(study.run_ids) == expected_run_count
    for run_id in study.run_ids:
        assert len(table(study, "cells", run=run_id)) == len(study.cohort)


def main(study_directory, checkpoint_directory):
    for kill_point in [*KILL_POINTS, None]:
        status = call_in_fork(
            partial(retrain_until, study_directory, checkpoint_directory, kill_point)
        )
        assert status == (-signal.SIGKILL if kill_point else 0), kill_point
        run_count = 2 if kill_point in (SAVED, None) else 1
        assert call_in_fork(partial(check_study, study_directory, run_count)) == 0, kill_point


main(*map(Path, sys.argv[1:]))
