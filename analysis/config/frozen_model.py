"""The base class of validated, immutable records, and helpers that declare their fields."""

from collections.abc import Mapping
from textwrap import shorten
from typing import Any, Final, Self, override

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from nicheboard.analysis.core.errors import InputError

# The metavar of an option that takes several names. The CLI splits its value at commas.
NAME_LIST_METAVAR: Final = "A,B"

_MAX_QUOTED_VALUE_LENGTH = 60


class FrozenModel(BaseModel):
    """An immutable, validated record that can be written as JSON.

    A field declared with `define_key` is serialised under that key, and is read under either name.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        coerce_numbers_to_str=True,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    @classmethod
    def parse(cls, fields: Mapping[str, object]) -> Self:
        """Build the record from a user's values, where None selects the field's default.

        Raises:
            InputError: a name in `fields` is unknown, or its value is invalid.
        """
        values = {name: value for name, value in fields.items() if value is not None}
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            details = error.errors()[0]
            name = ".".join(map(str, details["loc"]))
            if details["type"] == "extra_forbidden":
                raise InputError(f'There is no option "{name}". Check its spelling.') from None
            value = shorten(repr(details["input"]), _MAX_QUOTED_VALUE_LENGTH, placeholder="…")
            raise InputError(f"{name} cannot be {value}. {details['msg']}.") from None

    @classmethod
    def pop_from_options(cls, options: dict[str, object]) -> Self:
        """Remove this record's fields from `options`, and parse them."""
        return cls.parse({key: options.pop(key, None) for key in cls.get_keys().values()})

    @classmethod
    def get_keys(cls) -> dict[str, str]:
        """Return the key that JSON and users' options have for each field, by field name."""
        return {name: field.alias or name for name, field in cls.model_fields.items()}

    @override
    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy with `update` applied. Pydantic would accept a name that is no field."""
        if unknown_names := (update or {}).keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no fields {sorted(unknown_names)}.")
        return super().model_copy(update=update, deep=deep)


def define_key(key: str) -> Any:
    """Return `Annotated` metadata for a field whose stored and documented name is `key`."""
    return Field(alias=key)


def define_option(metavar: str, description: str, default: object = None, **limits: Any) -> Any:
    """Return a field from which the CLI can generate an option. `limits` go to `Field`."""
    return Field(default, title=metavar, description=description, **limits)
