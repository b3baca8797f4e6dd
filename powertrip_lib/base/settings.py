"""The base of every frozen, validated set of parameters, and the field types that carry units."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError
from pydantic_core import ErrorDetails

from powertrip_lib.base.errors import InputError, unknown
from powertrip_lib.base.units import DISTANCE, DURATION, RATE, SIZE


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise InputError(f"{value} is not a number")
    return value


Bytes = Annotated[float, BeforeValidator(SIZE.parse), PlainSerializer(SIZE.format)]
BytesOrAuto = Annotated[
    float | Literal["auto"],
    BeforeValidator(lambda given: given if given == "auto" else SIZE.parse(given)),
    PlainSerializer(lambda size: size if size == "auto" else SIZE.format(size)),
]
BitsPerSecond = Annotated[float, Field(gt=0), BeforeValidator(RATE.parse), PlainSerializer(RATE.format)]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(DURATION.parse), PlainSerializer(DURATION.format)]
SecondsOrZero = Annotated[float, BeforeValidator(DURATION.parse), PlainSerializer(DURATION.format)]
Metres = Annotated[float, BeforeValidator(DISTANCE.parse), PlainSerializer(DISTANCE.format)]
Whole = Annotated[int, Field(ge=0, le=2**64), BeforeValidator(_not_boolean)]
Count = Annotated[int, Field(ge=1, le=10**12), BeforeValidator(_not_boolean)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_not_boolean)]
NonNegative = Annotated[float, Field(ge=0), BeforeValidator(_not_boolean)]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_not_boolean)]


class Settings(BaseModel):
    """Frozen and hashable. A bad value or a misspelt key raises `InputError`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    key_kind: ClassVar[str] = "parameter"

    def __init__(self, /, *args: Any, **values: Any) -> None:
        fields = type(self).model_fields
        if len(args) > len(fields):
            raise InputError(f"{type(self).__name__} takes at most {len(fields)} values.")
        for key in values.keys() - fields.keys():
            raise unknown(self.key_kind, key, fields)
        try:
            super().__init__(**dict(zip(fields, args, strict=False)), **values)
        except ValidationError as error:
            raise InputError(_explain(error.errors()[0])) from None


def _explain(error: ErrorDetails) -> str:
    where = f"{error['loc'][0]}: " if error["loc"] else ""
    context = error.get("ctx", {})
    if error["type"] == "literal_error":
        return where + str(unknown("value", error["input"], context["expected"].split("'")[1::2]))
    if error["type"] == "value_error":
        return f"{where}{str(context['error']).rstrip('.')}."
    if error["type"] == "less_than_equal" and context["le"] > 1:
        return f"{where}{str(error['input'])[:40]} should be less than or equal to {context['le']:,}."
    if error["type"] == "too_long":
        return f"{where}the list is over the limit of {context['max_length']:,} values."
    if error["type"] == "missing":
        return f"{where}a value is needed."
    return f"{where}{error['msg'].replace('Input', repr(error['input']), 1)}."
