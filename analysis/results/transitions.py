"""Change a context's selection, and drop the choices that would then refer to something else.

For example, after a change of k the label "CN 3" means another neighbourhood, so a filter on it
is stale. Each field declares in its `FieldSpec` how its values can become stale.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from nicheboard.analysis.config.field_spec import Partition, ValueKind
from nicheboard.analysis.config.limits import MAX_GROUPS
from nicheboard.analysis.config.selection import (
    CLUSTERING_FIELDS,
    CODING_FIELDS,
    GROUPING_FIELDS,
    LIST_FIELDS,
    Selection,
    find_fields,
    get_field_spec,
)
from nicheboard.analysis.core.column_names import normalise_name, resolve_column_name
from nicheboard.analysis.core.errors import InputError
from nicheboard.analysis.stats.slide_groups import format_slide_group_name

from .colourings import CLASSES, list_colour_options, parse_cell_conditions
from .comparison import Comparison
from .context import AnalysisContext
from .patient_groups import get_selected_variable_name
from .variables import find_variable, parse_variable_conditions

# The partition whose labels are the features, for each value of `Selection.features`.
_FEATURE_PARTITIONS = {
    "neighbourhoods": Partition.NEIGHBOURHOODS,
    "classes": Partition.NEIGHBOURHOODS,
    "populations": Partition.POPULATIONS,
    "cell-types": Partition.CELL_TYPES,
}


@dataclass(frozen=True)
class Choice:
    """The value of a field of the selection, or one of its values if the field is a list."""

    field: str
    value: object


def list_choices(selection: Selection, field: str) -> list[Choice]:
    """Return the choices in `field`, which are none if it is unset."""
    value = getattr(selection, field)
    if field in LIST_FIELDS:
        return [Choice(field, item) for item in value]
    return [] if value is None else [Choice(field, value)]


def apply_selection_changes(context: AnalysisContext, **changes: object) -> AnalysisContext:
    """Return `context` with `changes` applied, and without the choices that they make stale.

    A `k` or `groups` that equals its suggestion is reset, so that it follows the new suggestion.
    """
    selection = context.selection
    changes = _add_suggestion_resets(context, changes)
    changed_context = replace(context, selection=selection.with_changes(**changes))
    stale_choices = set(_Transition(context, changed_context).iter_stale_choices())
    removals = _build_removals(selection, stale_choices)
    return replace(context, selection=selection.with_changes(**removals | changes))


def remove_choice(context: AnalysisContext, choice: Choice) -> AnalysisContext:
    """Return `context` without `choice`, and without the choices that depend on it."""
    return apply_selection_changes(context, **_build_removals(context.selection, {choice}))


def find_dropped_choices(before: AnalysisContext, after: AnalysisContext) -> list[Choice]:
    """Return the choices of `before` that `after` lacks, and that the user did not remove.

    The user removed a choice if it was replaced, or if its removal alone leads to `after`.
    """
    dropped_choices = []
    for field in Selection.model_fields:
        old_choices = list_choices(before.selection, field)
        new_choices = list_choices(after.selection, field)
        if get_field_spec(field).is_dropped_silently or not set(new_choices) < set(old_choices):
            continue
        after_removal = apply_selection_changes(before, **{field: getattr(after.selection, field)})
        if after_removal.resolve_selection() != after.resolve_selection():
            dropped_choices += [choice for choice in old_choices if choice not in new_choices]
    return dropped_choices


def find_changed_partitions(before: AnalysisContext, after: AnalysisContext) -> set[Partition]:
    """Return the partitions whose labels mean something else in `after` than in `before`."""
    old_keys, new_keys = _get_partition_keys(before), _get_partition_keys(after)
    changed = {partition for partition in Partition if old_keys[partition] != new_keys[partition]}
    if Partition.SLIDE_GROUPS not in changed and before.selection.groups != after.selection.groups:
        with suppress(InputError):  # neither context has slide groups
            if before.group_count != after.group_count:
                changed.add(Partition.SLIDE_GROUPS)
    return changed


def _get_partition_keys(context: AnalysisContext) -> dict[Partition, object]:
    """Return the parameters of each partition, except the number of slide groups, which is slow."""
    selection, run_id = context.selection, context.run.manifest.id
    neighbourhood_key = run_id, selection.unit, selection.level, context.k
    grouping_key = set(selection.subset), context.profile, selection.is_published_form
    cell_type_run = context.cell_type_run
    return {
        Partition.NEIGHBOURHOODS: neighbourhood_key,
        Partition.SLIDE_GROUPS: (neighbourhood_key, grouping_key),
        Partition.POPULATIONS: (run_id, context.resolution),
        Partition.CELL_TYPES: cell_type_run and (cell_type_run.manifest.id, context.resolution),
    }


def _add_suggestion_resets(
    context: AnalysisContext, changes: Mapping[str, object]
) -> dict[str, object]:
    """Add the resets of a suggested `k` and `groups` that `changes` call for.

    Clustering fields that only repeat their current values are removed from `changes`.
    """
    selection = context.selection
    resets: dict[str, object] = {}
    current_values = {
        "run": context.run.manifest.id,
        "level": selection.level,
        "unit": selection.unit,
        "k": context.k,
    }
    # Compare as text, because values from a query string are not parsed yet.
    is_same_clustering = all(
        str(changes[name]) == str(current_values[name])
        for name in changes.keys() & current_values.keys()
    )
    if is_same_clustering:
        changes = {name: value for name, value in changes.items() if name not in current_values}
    elif context.k == context.level_summary.suggested_k:
        resets["k"] = None
    if selection.groups and changes.keys() & {*CLUSTERING_FIELDS, *GROUPING_FIELDS}:
        with suppress(InputError):  # there are no slide groups
            if selection.groups == context.abundances.group_sweep.suggested_count:
                resets["groups"] = None
    return {**resets, **changes}


def _build_removals(selection: Selection, choices: Collection[Choice]) -> dict[str, object]:
    """Return the changes that remove `choices` from `selection`."""
    changes: dict[str, object] = {}
    for field in {choice.field for choice in choices}:
        field_choices = list_choices(selection, field)
        changes[field] = [choice.value for choice in field_choices if choice not in choices] or None
    return changes


class _Transition:
    """Finds the choices of `before` that are stale in `after`.

    Each value is parsed as the panels of `before` parse it.
    """

    def __init__(self, before: AnalysisContext, after: AnalysisContext) -> None:
        self._before = before
        self._after = after
        self._changed_partitions = find_changed_partitions(before, after)

    def iter_stale_choices(self) -> Iterator[Choice]:
        """Yield the choices that would name another cluster, or a level that no longer exists."""
        label_fields = find_fields(lambda spec: spec.partition in self._changed_partitions)
        yield from self._iter_choices(*label_fields)

        predicates = {
            ValueKind.VARIABLE: self._is_variable_stale,
            ValueKind.CUT_POINTS: self._is_condition_stale,
            ValueKind.REFERENCE_LEVEL: self._is_reference_level_stale,
            ValueKind.GROUP_NAME: self._is_group_name_stale,
            ValueKind.COLOURING: self._is_colouring_stale,
            ValueKind.CELL_CONDITION: self._is_cell_condition_stale,
        }
        for field in Selection.model_fields:
            if value_kind := get_field_spec(field).value_kind:
                yield from self._iter_choices(field, predicate=predicates[value_kind])

        # A custom group would hold other patients without one of its conditions, so drop both.
        if any(self._iter_choices("set_a", "set_b", predicate=self._is_condition_stale)):
            yield from self._iter_choices("set_a", "set_b")

        feature_partition = _FEATURE_PARTITIONS.get(Comparison(self._before).feature_kind)
        if self._is_feature_kind_stale():
            yield from self._iter_choices("features", "feature")
        elif feature_partition in self._changed_partitions:
            yield from self._iter_choices("feature")

    def _iter_choices(
        self, *fields: str, predicate: Callable[[str], bool] = lambda text: True
    ) -> Iterator[Choice]:
        for field in fields:
            for choice in list_choices(self._before.selection, field):
                with suppress(InputError):  # an invalid choice stays, so that its panel reports it
                    if predicate(str(choice.value)):
                        yield choice

    def _parse_variable_key(self, condition: str) -> str:
        return parse_variable_conditions(self._before, (condition,), "")[0].column

    def _is_variable_stale(self, name: str) -> bool:
        return self._before.parse_reference(name).cluster_of in self._changed_partitions

    def _is_condition_stale(self, condition: str) -> bool:
        reference = self._before.parse_reference(self._parse_variable_key(condition))
        return bool({reference.cluster_of, reference.levels_from} & self._changed_partitions)

    def _is_reference_level_stale(self, condition: str) -> bool:
        if self._is_condition_stale(condition):
            return True
        return self._is_recoded(self._parse_variable_key(condition))

    def _is_group_name_stale(self, name: str) -> bool:
        if variable_name := get_selected_variable_name(self._before):
            partition = self._before.parse_reference(variable_name).levels_from
            return partition in self._changed_partitions or self._is_recoded(variable_name)
        # Pages differ in their default variable, so only `name` can identify a slide group.
        slide_group_names = map(format_slide_group_name, range(MAX_GROUPS))
        is_slide_group = normalise_name(name) in map(normalise_name, slide_group_names)
        return is_slide_group and Partition.SLIDE_GROUPS in self._changed_partitions

    def _is_recoded(self, variable_name: str) -> bool:
        """Return whether a change of cut-points or coding gives the variable other levels."""
        old_coding = self._before.selection.model_dump(include=set(CODING_FIELDS))
        new_coding = self._after.selection.model_dump(include=set(CODING_FIELDS))
        if old_coding == new_coding:
            return False
        old_levels = self._list_levels(variable_name, old_coding)
        return old_levels != self._list_levels(variable_name, new_coding)

    def _list_levels(self, variable_name: str, coding: dict[str, object]) -> list[str] | None:
        """Return the variable's levels under `coding`, or None if it is then numeric."""
        selection = self._before.selection.model_copy(update=coding | {"references": ()})
        variable = find_variable(replace(self._before, selection=selection), variable_name, "")
        return None if variable.is_numeric else list(variable.values.cat.categories)

    def _is_colouring_stale(self, name: str) -> bool:
        key = resolve_column_name(name, list_colour_options(self._before), "", "")
        if key == CLASSES:
            return Partition.NEIGHBOURHOODS in self._changed_partitions
        return key not in list_colour_options(self._after)

    def _is_cell_condition_stale(self, condition: str) -> bool:
        key = parse_cell_conditions(self._before, [condition])[0].column
        partition = list_colour_options(self._before)[key].partition
        return partition in self._changed_partitions or self._is_colouring_stale(key)

    def _is_feature_kind_stale(self) -> bool:
        selection = self._before.selection
        if selection.features == "populations":
            return not self._after.run.populations
        # If `features` is unset, `within` determines the kind of feature.
        is_implied_by_within = selection.features is None and selection.within is not None
        uses_neighbourhoods = is_implied_by_within or selection.features == "classes"
        return uses_neighbourhoods and Partition.NEIGHBOURHOODS in self._changed_partitions
