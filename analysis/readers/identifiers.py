"""Detect columns that could identify a patient. They are not read unless the user opts in."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from nicheboard.analysis.core.column_names import normalise_name, split_words, strip_brackets
from nicheboard.analysis.core.errors import format_list

from .column_roles import SLIDE_KEYS

_NAME_PREFIXES = (
    "first|last|full|sur|fore|given|family|middle|maiden|birth|nick|patient|patients|patienten|pt"
    "|subject|participant|donor|contact|kin|mother|father|your|[fl]"
)
_NUMBER_PREFIXES = (
    "nhs|chi|hosp|hospital|mr|medicalrecord|socialsecurity|insurance|accession|pathology"
)
_IDENTIFYING_NAME = re.compile(
    rf"(whatis)?({_NAME_PREFIXES})+names?\d?|.*(first|last|full|sur|contact|kin)name.*"
    r"|name(of)?(the)?patient"
    r"|name(first|last)|(patient|pt)?initials|.*(vor|nach|familien)name|nom|(nom)?prenom"
    r"|nom(defamille|dupatient)|.*apellidos?|.*cognome|nome|achternaam|voornaam|imie|nazwisko"
    r"|.*(dateofbirth|birthdate|datebirth|brthdtc?).*|birth(day|dt)?|bdate|born|neele|ddn"
    r"|geb(urts)?(datum|tag)?|geboortedatum|date(de)?naissance|fecha(de)?nacimiento"
    rf"|data(di)?nascita|dataurodzenia|({_NUMBER_PREFIXES})(number|no|num|id)|nhs|medicalrecord"
    r"|(zip|post|postal)code|zip|plz|mobile|adresse|telefon|(redcap)?surveyidentifier"
)
_IDENTIFYING_WORDS = {
    "dob",
    "mrn",
    "ssn",
    "phone",
    "telephone",
    "email",
    "address",
    "street",
    "pesel",
}
_PATIENT_TABLE_NAMES = ("name", "names", "nombre", "patient")
# Two or more letters that are not adjacent to a digit.
_WORD = r"(?<![^\W_])[^\W\d_]{2,}(?![^\W_])"
_FULL_NAME = re.compile(rf"{_WORD}[\s,^]+{_WORD}")


def find_identifying_columns(
    names: Iterable[str],
    retained_columns: Collection[str],
    is_patient_table: bool,
    flagged_columns: Collection[str] = (),
) -> list[str]:
    """Return the columns in `names` that must be withheld.

    Args:
        retained_columns: columns that the user has opted to read regardless.
        is_patient_table: whether the rows are patients. Only then is a column "Name" identifying.
        flagged_columns: columns that the file itself declares to be identifiers.
    """
    retained_names = set(map(normalise_name, retained_columns))
    return [
        name
        for name in names
        if normalise_name(name) not in retained_names
        and (name in flagged_columns or _is_identifying_name(name, is_patient_table))
    ]


@lru_cache(2**10)
def _is_identifying_name(column_name: str, is_patient_table: bool) -> bool:
    normalised_name = normalise_name(strip_brackets(column_name))
    return bool(
        _IDENTIFYING_NAME.fullmatch(normalised_name)
        or _IDENTIFYING_WORDS.intersection([*split_words(column_name), normalised_name])
        or (is_patient_table and normalised_name in _PATIENT_TABLE_NAMES)
    )


def is_possible_person_name(value: str, column_name: str) -> bool:
    """Return whether `value`, from a candidate id column, must be withheld from messages.

    Patient ids contain digits, so a word without digits may be a name, and so may two words next
    to a number. Slide names are often words, so in a slide column both conditions must hold.
    """
    if _is_identifying_name(column_name, is_patient_table=False):
        return True
    is_alphabetic = bool(re.search(_WORD, value)) and not re.search(r"\d", value)
    has_full_name = bool(_FULL_NAME.search(value))
    if normalise_name(column_name) in SLIDE_KEYS:
        return is_alphabetic and has_full_name
    return is_alphabetic or has_full_name


def format_ids(values: Iterable[str], column_name: str, max_count: int = 12) -> str:
    """Format up to `max_count` id `values`, with a placeholder for any that may be a name."""
    texts = (
        "[name withheld]" if is_possible_person_name(value, column_name) else value
        for value in values
    )
    return format_list(texts, max_count)


def describe_withheld_columns(names: Collection[str]) -> list[str]:
    """Return one notice that lists the withheld column `names`, or none if there are none."""
    if not names:
        return []
    return [
        f"Left out, as they could identify a patient: {format_list(names, 30)}. To read them, "
        'list them in the "keep" option.'
    ]
