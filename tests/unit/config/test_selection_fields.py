"""The metadata that the fields of `Selection` declare."""

from nicheboard.analysis.config.field_spec import FieldDisclosure, FieldSpec
from nicheboard.analysis.config.selection import Selection, find_fields, get_field_spec


def test_selection_declares_metadata_on_every_field():
    for name, field in Selection.model_fields.items():
        assert get_field_spec(name) in field.metadata, name


def test_metadata_refers_only_to_existing_fields():
    specs = [get_field_spec(name) for name in Selection.model_fields]
    names = {name for spec in specs for name in (*spec.resets, *spec.pins)}
    assert names <= Selection.model_fields.keys()


def test_field_without_a_disclosure_is_patient_level():
    assert FieldSpec(resets=("k",)).disclosure is FieldDisclosure.PATIENT_LEVEL
    assert get_field_spec("undeclared").disclosure is FieldDisclosure.PATIENT_LEVEL


def test_patient_level_fields_are_the_expected_set():
    assert set(find_fields(lambda spec: spec.disclosure is FieldDisclosure.PATIENT_LEVEL)) == {
        *("slide", "window", "colour", "beside", "only", "outline", "layers", "group", "sheet"),
        *("across", "up", "tracks"),
    }


def test_unscreened_fields_name_only_runs_and_studies():
    fields = find_fields(lambda spec: spec.disclosure is FieldDisclosure.SOURCE)
    assert fields == ("run", "versus_study", "versus_run")
