"""The types of option values that several layers share."""

from typing import Annotated, Literal

from pydantic import Field

Preset = Literal["default", "paper"]
TransformKind = Literal["none", "arcsinh", "log-counts", "rank-gauss"]
TransformName = Literal["auto", TransformKind]
DeviceName = Literal["auto", "cpu", "cuda"]
Unit = Literal["cell", "bag"]
AnalysisForm = Literal["default", "published"]
PositionUnit = Literal["px", "um", "mm"]
DateOrder = Literal["dmy", "mdy", "ymd"]
SlideProfileKind = Literal["root-shares", "root-counts", "log-density", "counts"]
PixelSize = Annotated[float, Field(gt=0, allow_inf_nan=False)]
