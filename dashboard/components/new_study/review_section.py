"""One card of the New study page, which records the values of the controls that it renders."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from dash import html
from dash.development.base_component import Component

from nicheboard.analysis.core.errors import AmbiguousInputError, InputError

from ..alerts import build_message, format_error
from ..controls import Control, ControlValue, render_controls
from .controls import DRAFT_FIELD_LABELS, build_choice_id


@dataclass
class ReviewSection:
    """A card under construction.

    Attributes:
        name: the suffix of the card's component id.
        error: what prevents the draft from being submitted, if anything.
        control_values: the value that each rendered control displays, by field.
    """

    title: str
    name: str
    error: InputError | None
    control_values: dict[str, ControlValue] = field(default_factory=dict)
    _body: list[Component] = field(default_factory=list)

    def add_component(self, component: Component) -> None:
        """Append `component` to the card."""
        self._body.append(component)

    def add_paragraph(self, text: str) -> None:
        """Append a paragraph of `text`."""
        self.add_component(html.P(text, className="sentence"))

    def add_counts(self, counts: Iterable[Sequence[str]]) -> None:
        """Append a tile for each pair of a formatted number and its noun."""
        tiles = [
            html.Li([html.Strong(count), html.Span(noun)], className="count")
            for count, noun in counts
        ]
        self.add_component(html.Ul(tiles, className="items"))

    def add_notes(self, notices: Iterable[str], is_collapsed: bool = False) -> None:
        """Append a list of `notices`, if there are any, optionally collapsed under "All notes"."""
        if items := [html.Li(text) for text in notices]:
            self.add_component(
                html.Details([html.Summary("All notes"), html.Ul(items)], className="caveats")
                if is_collapsed
                else html.Ul(items, className="caveats")
            )

    def add_controls(self, controls: Sequence[Control]) -> None:
        """Append a row of `controls`."""
        self.add_component(self.build_control_row(controls))

    def build_control_row(self, controls: Sequence[Control]) -> Component:
        """Record the values of `controls` and return them as a row, for the caller to append."""
        self.control_values |= {control.field: control.value for control in controls}
        return html.Div(render_controls(controls, build_choice_id), className="controls")

    def format_error(self, error: InputError) -> str:
        """Return the text of `error`, naming only the controls that the card has so far."""
        return format_error(error, {name: DRAFT_FIELD_LABELS[name] for name in self.control_values})

    def build_card(self) -> Component | None:
        """Return the card, or None if it has neither content nor an error."""
        if not (self._body or self.error):
            return None
        alert = None
        if self.error:
            is_question = isinstance(self.error, AmbiguousInputError)
            alert = build_message(self.format_error(self.error), is_error=not is_question)
        children = [html.H2(self.title), html.Div(alert, className="review-error"), *self._body]
        return html.Section(children, id=f"review-{self.name}", className="card panel review")
