"""What the checks of a ticket share."""

from accel_doctor.api import Fix

RUN_THERE = Fix("have it examined on that machine", [["accel-doctor", "run"]])
