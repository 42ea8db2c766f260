"""What is read of a line. Fields that later releases add are passed over."""

from typing import Annotated

from pydantic import Field, TypeAdapter
from typing_extensions import NotRequired, TypedDict

_Number = Annotated[float, Field(ge=-1e15, le=1e15)]
_Seconds = Annotated[float, Field(ge=0, lt=2**31)]  # as far as a ROS stamp goes
_Id = Annotated[int, Field(ge=0, lt=2**53)]
_Pair = tuple[_Number, _Number]


class _Source(TypedDict):
    id: _Id
    active: bool
    confidence: _Number
    azimuth_deg: _Number
    azimuth_std_deg: Annotated[_Number, Field(ge=0)]
    mirror_deg: _Number | None
    elevation_deg: _Number | None
    position: tuple[_Number, _Number, _Number] | None
    covariance: tuple[_Pair, _Pair] | None
    bearings: dict[str, _Number]
    speech: NotRequired[_Number | None]
    level_db: NotRequired[_Number]
    silent_s: NotRequired[_Number]


class _Pose(TypedDict):
    x: _Number
    y: _Number
    yaw_deg: _Number


class _Health(TypedDict, total=False):
    overruns: Annotated[int, Field(ge=0, lt=2**53)]
    dropped_s: _Number
    lost_devices: list[str]
    bad_channels: list[int]
    failing_outputs: list[str]
    lag_s: _Number | None
    stale_poses: bool


class _Line(TypedDict):
    t: NotRequired[_Seconds]
    time: NotRequired[_Seconds]
    file: NotRequired[str]
    speaker: NotRequired[_Id | None]
    sources: list[_Source]
    pose: NotRequired[_Pose]
    health: NotRequired[_Health]
    faults: NotRequired[dict[str, dict[str, str]]]
    version: NotRequired[int]


parse_line = TypeAdapter(_Line).validator.validate_json
