"""The public API for plugins. The built-in checks use only this, `facts` and `knowledge`."""

from accel_doctor.engine.charts import chart
from accel_doctor.engine.children import child_failure, child_script
from accel_doctor.engine.context import Context, Request
from accel_doctor.engine.diagnosis import Diagnosis, Ignored
from accel_doctor.engine.model import (
    Finding,
    Fix,
    Json,
    Outcome,
    Rule,
    Section,
    SetEnv,
    Severity,
    Step,
    Verdicts,
)
from accel_doctor.engine.parts import (
    REPORTING_COMMANDS,
    Groups,
    check,
    parser,
    probe,
    ticket_check,
    topic,
    view,
)
from accel_doctor.engine.shell import command_line, shown_commands
from accel_doctor.engine.signs import Sign, pattern, sign
from accel_doctor.installing import (
    conda_command,
    install,
    install_locked,
    swap,
    uninstall,
    uv_command,
)
from accel_doctor.vendors import other_vendors
from accel_doctor.vendors.tables import mib

__all__ = [
    "REPORTING_COMMANDS",
    "Context",
    "Diagnosis",
    "Finding",
    "Fix",
    "Groups",
    "Ignored",
    "Json",
    "Outcome",
    "Request",
    "Rule",
    "Section",
    "SetEnv",
    "Severity",
    "Sign",
    "Step",
    "Verdicts",
    "chart",
    "check",
    "child_failure",
    "child_script",
    "command_line",
    "conda_command",
    "install",
    "install_locked",
    "mib",
    "other_vendors",
    "parser",
    "pattern",
    "probe",
    "shown_commands",
    "sign",
    "swap",
    "ticket_check",
    "topic",
    "uninstall",
    "uv_command",
    "view",
]
