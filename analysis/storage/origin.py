"""An applied run's record of the source study, on which it was trained."""

from nicheboard.analysis.config.frozen_model import FrozenModel
from nicheboard.analysis.config.run_options import FindingOptions
from nicheboard.analysis.core.column_names import normalise_name
from nicheboard.analysis.data.clinical_table import ClinicalTable


class FindingEstimate(FrozenModel):
    """A finding in one cohort: a ratio, where 1 means no effect, with its 95% interval.

    Attributes:
        subject, measure, against: such as "CN 3 · B cell", "hazard ratio" and "OS_months".
        of_death: whether the endpoint is overall survival.
        superiority: for a clinical variable, the probability that a patient who meets the
            condition has a larger abundance than one who does not. It gives the direction of the
            rank test, and is None in estimates stored without it.
    """

    subject: str
    measure: str
    against: str
    ratio: float
    ci_low: float
    ci_high: float
    p: float
    n: int
    events: int | None = None
    of_death: bool = False
    superiority: float | None = None


class RunOrigin(FrozenModel):
    """The source study and run, and how this cohort compares with them.

    Attributes:
        scale: the factor that converts this cohort's positions to the source's units.
        spacing: the ratio of the distance between adjacent cells to the source's, at that scale.
        shifted: the markers whose values are far from the source's.
        shared_slides: the number of slides that both studies have.
        estimate: the finding's estimate in the source study.
        event: the event column of the endpoint that the user chose for the test in this cohort.
    """

    study: str
    run: str
    simulated: bool
    scale: float
    spacing: float
    shifted: tuple[str, ...]
    shared_slides: int
    finding: FindingOptions
    estimate: FindingEstimate | None
    event: str | None = None

    def select_event(self, clinical: ClinicalTable, named_event: str | None = None) -> str | None:
        """Return the event column of the endpoint that tests the finding in this cohort.

        That is the user's choice, or else a similar endpoint. A run that was stored without `event`
        has that choice only as `named_event`, the option that its cohort was read with.
        """
        requested_event = normalise_name(self.event or named_event or "")
        for endpoint in clinical.endpoints:
            if normalise_name(endpoint.event) == requested_event:
                return endpoint.event
        estimate = self.estimate
        similar = estimate and clinical.find_similar_endpoint(estimate.against, estimate.of_death)
        return similar.event if similar else None
