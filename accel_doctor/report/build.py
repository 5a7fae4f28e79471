"""The report as a JSON object. `schema.json` beside this file describes it."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Sequence

from accel_doctor import __version__
from accel_doctor.engine.diagnosis import Diagnosis, Ignored, cause_of, judge, sections
from accel_doctor.engine.model import Finding, Fix, Json, Outcome, Section
from accel_doctor.engine.parts import Check, View
from accel_doctor.engine.registry import Registry
from accel_doctor.engine.resolver import Resolver
from accel_doctor.engine.shell import SHELL_TITLES, command_lines
from accel_doctor.facts.devices import Device, Inventory
from accel_doctor.facts.host import Host
from accel_doctor.facts.jobs import JobRun
from accel_doctor.facts.story import Story
from accel_doctor.facts.tickets import Failure
from accel_doctor.report.shown import shown_checks

SCHEMA_VERSION = 1


def build_report(
    registry: Registry,
    captures: dict[str, Json],
    checks: Iterable[Check],
    views: Iterable[View] = (),
    ignored: Collection[str] = (),
    known: Iterable[object] = (),
) -> Json:
    """Judge captures. Nothing here touches the machine, so they may come from any machine.

    `known` are facts that the caller has already made from them.
    """
    if registry.load_failures:  # a capture, so that the report still tells when it is judged again
        failed = {**captures.get("plugins", {}).get("failed", {}), **registry.load_failures}
        captures = {**captures, "plugins": {"failed": failed}}
    resolver = Resolver(registry, captures.get)
    for fact in (*known, Ignored(ignored)):
        resolver.provide(fact)
    diagnosis = judge([*shown_checks(captures, registry), *checks], resolver)
    job = None
    for story, failure in zip(resolver.gather(Story), resolver.gather(Failure)):
        from accel_doctor.report.job import job_json, weighed

        diagnosis, verdict = weighed(diagnosis, story, failure, bool(resolver.gather(JobRun)))
        resolver.provide(verdict)
        job = job_json(story, verdict)
    resolver.provide(diagnosis)
    heeded = [finding for finding in diagnosis.findings if finding.rule.id not in ignored]
    silenced = [finding for finding in diagnosis.findings if finding.rule.id in ignored]
    severities = {finding.severity for finding in heeded}
    inventories: list[Inventory] = resolver.gather(Inventory)
    outcomes = dict(diagnosis.outcomes)
    for name, failure in registry.load_failures.items():
        outcomes[f"plugin.{name}"] = Outcome.undetermined(f"the plugin did not load: {failure}")
    shown = [item for view in views for item in sections(view, resolver)]
    return {
        "schema_version": SCHEMA_VERSION,
        "tool_version": __version__,
        "created": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "redacted": False,
        "status": next((level for level in ("error", "warning") if level in severities), "ok"),
        "driver_version": next((i.driver_version for i in inventories if i.driver_version), None),
        "devices": [_device(i.vendor, d, diagnosis) for i in inventories for d in i.devices],
        "findings": [
            _finding(finding, heeded, shells_of(resolver)) for finding in heeded + silenced
        ],
        "job": job,
        "checks": [
            {"id": id_, "outcome": outcome.state, "reason": outcome.reason}
            for id_, outcome in outcomes.items()
        ],
        "sections": [
            section_json(s) for s in shown if isinstance(s, Section) and (s.lines or s.rows)
        ],
        "captures": captures,
    }


def shells_of(resolver: Resolver) -> tuple[str, ...]:
    hosts: list[Host] = resolver.gather(Host)
    return hosts[0].shells if hosts else ("sh",)


def section_json(section: Section) -> Json:
    return {
        "lines": list(section.lines),
        "columns": list(section.columns),
        "rows": [list(row) for row in section.rows],
        "beneath": list(section.beneath),
    }


def _device(vendor: str, device: Device, diagnosis: Diagnosis) -> Json:
    judged = diagnosis.health_of(vendor, device.number)
    readings = {
        "utilization_percent": device.readings.utilization,
        "temperature_c": device.readings.temperature,
    }
    return {
        "vendor": vendor,
        "index": device.number,
        "logical_index": device.logical,
        "name": device.name,
        "health": judged if device.health == "ok" else device.health,
        "uuid": device.uuid,
        "memory_used_mib": device.used_mib,
        "memory_total_mib": device.total_mib,
        **{name: value for name, value in readings.items() if value is not None},
        "processes": [{"pid": p.pid, "memory_mib": p.memory_mib} for p in device.processes],
    }


def _finding(finding: Finding, heeded: list[Finding], shells: Sequence[str]) -> Json:
    cause = cause_of(finding, heeded)
    return {
        "id": finding.rule.id,
        "severity": finding.severity,
        "summary": finding.summary,
        "evidence": list(finding.evidence),
        "fixes": [entry for fix in finding.fixes for entry in _fix(fix, shells)],
        "pids": list(finding.pids),
        "ignored": finding not in heeded,
        "caused_by": cause.rule.id if cause else None,
    }


def _fix(fix: Fix, shells: Sequence[str]) -> list[Json]:
    """One entry for each shell that needs its own spelling."""
    lines = command_lines(fix.steps, shells)
    if len(lines) < 2:
        command = next(iter(lines.values()), None)
        return [{"description": fix.description, "command": command, "risk": fix.risk}]
    return [
        {
            "description": f"{fix.description}, in {SHELL_TITLES[shell]}",
            "command": line,
            "risk": fix.risk,
            "shell": shell,
        }
        for shell, line in lines.items()
    ]
