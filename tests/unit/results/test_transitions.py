"""Which choices a change of the selection drops, and which it keeps."""

from dataclasses import replace

import pytest
from outcomes import with_patients

from nicheboard.analysis import rename, retrain, table
from nicheboard.analysis.config.selection import Selection
from nicheboard.analysis.core.progress import Progress
from nicheboard.analysis.results.context import AnalysisContext
from nicheboard.analysis.results.transitions import (
    Choice,
    apply_selection_changes,
    find_dropped_choices,
)

SG_1 = "slide groups = SG 1"


def build_context(study, **fields):
    context = AnalysisContext.from_fields(study, fields)
    return replace(context, selection=context.resolve_selection())


def get_choices(context):
    """Return the fields that are set, apart from those that name the clustering."""
    clustering = {"run", "level", "unit", "k", "groups", "resolution"}
    return context.selection.model_dump(exclude_defaults=True, exclude=clustering)


def test_apply_selection_changes_lets_a_suggested_k_follow_the_level(study):
    assert apply_selection_changes(build_context(study), level=50).selection.k is None


def test_apply_selection_changes_keeps_an_explicit_k_at_another_level(study):
    assert apply_selection_changes(build_context(study, k=11), level=50).k == 11


def test_apply_selection_changes_resets_the_focus_of_another_variable(study):
    context = build_context(study, by="sex", focus="Male")
    assert get_choices(apply_selection_changes(context, by="stage")) == {"by": "stage"}


@pytest.mark.parametrize("change", [{"k": 6}, {"level": 50}, {"unit": "bag"}])
@pytest.mark.parametrize(
    "choices",
    [
        *({"by": name, "split": "best"} for name in ("CN 3", "cn 3", "CN3", "cn3 · B cell")),
        {"covariates": "cn 2"},
        {"cuts": "cn2 = 5, 10"},
        {"set_a": "cn 2 > 5"},
        {"feature": "cn3"},
        {"neighbourhood": 2},
        {"within": 2, "feature": "CD3"},
        {"only": "Neighbourhood: cn 3"},
        {"only": "level 50 != CN 1"},
        {"by": "class: A", "colour": "Class", "features": "classes", "only": "class = A"},
        {"by": "Class: A"},
    ],
    ids=str,
)
def test_apply_selection_changes_drops_references_to_old_neighbourhoods(study, choices, change):
    assert (
        get_choices(apply_selection_changes(build_context(study, k=5, **choices), **change)) == {}
    )


def test_apply_selection_changes_drops_a_condition_on_a_class(study_copy):
    rename(study_copy, classes={1: "Tumour"}, k=5)
    context = build_context(study_copy, k=5, set_a="Class: tumour > 10")
    assert get_choices(apply_selection_changes(context, k=6)) == {}


@pytest.mark.parametrize(
    "change", [{"groups": 4}, {"k": 6}, {"subset": "sex = Male"}, {"profile": "counts"}]
)
@pytest.mark.parametrize(
    "choices",
    [
        {"focus": "sg 1", "against": "SG 2"},
        {"references": "Slide_Groups = SG 2"},
        {"only": "slide group = SG 1"},
        {"group": 2},
        {"set_a": [SG_1, "sex = Female"]},
        {"set_a": "sex = Female", "set_b": [SG_1, "sex = Male"]},
    ],
    ids=str,
)
def test_apply_selection_changes_drops_references_to_old_slide_groups(study, choices, change):
    changed = apply_selection_changes(build_context(study, k=5, groups=3, **choices), **change)
    assert get_choices(changed).keys() <= change.keys()


@pytest.mark.parametrize(
    "choices",
    [
        *({"by": name} for name in ("P 3", "P3", "p 3")),
        {"populations": "2", "partners": "P 1"},
        {"only": "Population = P 1"},
        {"set_a": "p2 > 5"},
    ],
    ids=str,
)
def test_apply_selection_changes_drops_references_to_old_populations(celllens_study, choices):
    context = build_context(celllens_study, **choices)
    assert get_choices(apply_selection_changes(context, resolution=0.5)) == {}
    assert get_choices(apply_selection_changes(context, run=celllens_study.run_ids[0])) == {}
    assert get_choices(apply_selection_changes(context, k=context.k + 1)) == get_choices(context)


def test_apply_selection_changes_drops_a_cell_type_that_is_an_old_population(celllens_study):
    name = build_context(celllens_study).populations.names[0]
    context = build_context(celllens_study, cell_type=name, only=f"cell type = {name}")
    assert get_choices(apply_selection_changes(context, run=celllens_study.run_ids[0])) == {}


def test_apply_selection_changes_drops_a_colouring_that_the_next_run_lacks(small_study):
    first_run = small_study.run_ids[0]
    retained_marker, removed_marker = small_study.read_manifest().markers[:2]
    second_run = retrain(small_study, method="mean", ignore=[removed_marker], progress=Progress())
    context = build_context(
        small_study.directory, run=first_run, colour=removed_marker, beside=retained_marker
    )
    assert get_choices(apply_selection_changes(context, run=second_run)) == {
        "beside": retained_marker
    }


def test_apply_selection_changes_keeps_choices_that_name_no_cluster(study):
    context = build_context(
        study,
        k=5,
        by="sex",
        focus="Male",
        covariates=["age", "heterogeneity"],
        references="stage = II",
        only="CD3 > 1",
        cell_type="B cell",
        features="markers",
        feature="CD3",
    )
    assert get_choices(apply_selection_changes(context, k=9)) == get_choices(context)


def test_apply_selection_changes_keeps_a_clinical_column_named_like_a_cluster(study):
    patients = study.clinical.patients.rename(columns={"age": "CN 3", "stage": "class"})
    renamed = with_patients(study, patients, ("os_months", "os_event"))
    context = build_context(renamed, k=5, by="CN 3", cuts="CN 3 = 60", references="class = II")
    assert get_choices(apply_selection_changes(context, k=6)) == get_choices(context)


def test_apply_selection_changes_keeps_references_when_values_are_repeated(study):
    context = build_context(study, k=5, by="CN 2", references="slide groups = SG 2")
    changed = apply_selection_changes(
        context, k="5", groups=context.group_count, profile="root-shares"
    )
    assert get_choices(changed) == get_choices(context) | {"profile": "root-shares"}


def test_apply_selection_changes_keeps_a_reference_that_comes_with_the_change(study):
    context = build_context(study, k=5, by="CN 2")
    assert apply_selection_changes(context, k=6, by="CN 2").selection.by == "CN 2"


def test_apply_selection_changes_drops_only_the_levels_that_new_cut_points_remove(study):
    levels = {"focus": "≤ 60", "references": ["age = > 60", "stage = II"]}
    context = build_context(study, by="age", cuts="age = 60", **levels)
    assert get_choices(apply_selection_changes(context, cuts=["age = 70"])) == {
        "by": "age",
        "cuts": ("age = 70",),
        "references": ("stage = II",),
    }


def test_focus_group_is_found_by_its_rank_after_a_filter_moves_the_cut(study):
    low_group = table(study, "volcano", by="age", focus="low")["set"][0].removeprefix("age: ")
    filtered = {"by": "age", "where": "age > 60"}
    expected = table(study, "volcano", focus="low", **filtered)
    assert low_group not in expected["set"][0]
    assert table(study, "volcano", focus=low_group, **filtered).equals(expected)


def test_find_dropped_choices_lists_every_condition_of_a_dropped_group(study):
    context = build_context(study, groups=3, set_a=[SG_1, "sex = Female"])
    assert find_dropped_choices(context, apply_selection_changes(context, groups=4)) == [
        Choice("set_a", SG_1),
        Choice("set_a", "sex = Female"),
    ]


def test_find_dropped_choices_omits_the_choice_that_the_user_removed(study):
    context = build_context(study, groups=4, subset="sex = Male", focus="SG 1")
    assert find_dropped_choices(context, apply_selection_changes(context, subset=[])) == [
        Choice("focus", "SG 1")
    ]


@pytest.mark.parametrize("change", [{"by": "age"}, {"where": ["sex = Female"]}, {"where": []}])
def test_find_dropped_choices_is_empty_after_a_replacement(study, change):
    context = build_context(study, by="stage", where="sex = Male")
    assert find_dropped_choices(context, apply_selection_changes(context, **change)) == []


def test_selection_with_changes_resets_the_focus_of_custom_groups():
    selection = Selection(set_a="sex = Male", focus="sex = Male")
    assert selection.with_changes(set_a="stage = I") == Selection(set_a="stage = I")
