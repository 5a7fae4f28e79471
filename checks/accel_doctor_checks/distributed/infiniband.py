"""distributed.infiniband: an InfiniBand or RoCE port is down or slow, or NCCL cannot use it."""

from __future__ import annotations

from collections.abc import Iterator

from accel_doctor.api import (
    Finding,
    Fix,
    Outcome,
    Request,
    Rule,
    SetEnv,
    Severity,
    Verdicts,
    check,
    pattern,
    sign,
    ticket_check,
)
from accel_doctor.facts.collective import Collective
from accel_doctor.facts.fabric import Fabric, RdmaPort
from accel_doctor.facts.host import Host
from accel_doctor.facts.launch import Launch, Network
from accel_doctor.facts.story import Story
from accel_doctor.facts.tickets import Listing, Ticket
from accel_doctor.knowledge import nccl
from accel_doctor_checks.distributed._fixes import ASK_NCCL, BEFORE_A_JOB, WITHOUT_RDMA
from accel_doctor_checks.distributed._messages import FAILED_SET_UP, fault_shown, wait_shown

RULE = Rule(
    "distributed.infiniband",
    "An InfiniBand or RoCE port is down or slow, or NCCL cannot use it",
    symptom='"NET/IB : Got completion from peer 10.0.0.2<4711> with status=12", "Call to '
    'ibv_modify_qp failed", or a job that is many times slower on two nodes than on one.',
    cause="A cable, a switch port or the subnet manager has failed, or RoCE uses the wrong GID. "
    "Where no port can be used, NCCL falls back on TCP and says so only at NCCL_DEBUG=INFO.",
    fix="Have the port mended, and leave it out of NCCL_IB_HCA until then. A container needs "
    "/dev/infiniband and libibverbs.",
    ignore_when="The port is not cabled on purpose. Ports of another model or link layer than the "
    "fastest ones are not judged.",
    sources="NVIDIA/nccl transport/net_ib, and its troubleshooting guide.",
    listed_after=FAILED_SET_UP,
)
RETRIES_RAN_OUT = pattern(
    r"NET/IB ?: Got (?:completion|CQE with error|async (?:error )?event ?: port err)", "NET/IB"
)
CANNOT_CONNECT = sign("Call to ibv_modify_qp failed", "Attempted to connect incompatible devices")
CANNOT_REGISTER = pattern(
    r"Call to ibv_(?:reg_mr|create_[qc][pq])\w* failed.*(?:Invalid argument|Bad address)",
    "Call to ibv_",
)
_STATES = {
    "polling": "it finds no cable or no peer",
    "disabled": "it is switched off",
    "linkup": "its link is up, but no subnet manager has set it up",
}
_HAVE_IT_MENDED = Fix(
    "have its cable and its switch port checked. This shows each port", [["ibstat"]]
)


@check(RULE, BEFORE_A_JOB)
def on_this_machine(
    fabric: Fabric, host: Host, launch: Launch | None, network: Network | None, request: Request
) -> Verdicts:
    settings = network.settings if network else {}
    if nccl.number(settings.get("NCCL_IB_DISABLE")) or not fabric.ports:
        yield Outcome.not_applicable("there is no RDMA port, or NCCL_IB_DISABLE is set")
        return
    severity: Severity = "warning" if launch and launch.nodes != 1 else "info"
    if request.hardware:  # A job brings its own libraries, and an adapter may never be cabled.
        fabric = fabric._replace(has_verbs_nodes=True, has_verbs_library=True)
        is_in_use = request.nodes != 1 and bool(fabric.active or request.nodes)
        severity = "warning" if is_in_use else "info"
    if finding := next(_faults(fabric, settings.get("NCCL_IB_HCA", ""), severity, host), None):
        yield finding


def _faults(fabric: Fabric, wanted: str, severity: Severity, host: Host) -> Iterator[Finding]:
    chosen = [port for port in fabric.ports if nccl.selects(wanted, port.device, port.number)]
    by_tcp = "so NCCL falls back on TCP."
    if fabric.active and not any(port.is_active for port in chosen):
        yield RULE.found(
            severity,
            f"NCCL_IB_HCA is {wanted!r}, which takes no active port, {by_tcp}",
            [f"Active: {', '.join(port.label for port in fabric.active)}."],
            Fix("let NCCL choose", [SetEnv("NCCL_IB_HCA", None)]),
        )
    if fabric.active and not (fabric.has_verbs_nodes and fabric.has_verbs_library):
        lacking = "libibverbs" if fabric.has_verbs_nodes else "/dev/infiniband/uverbs*"
        fix = Fix("install rdma-core, which has libibverbs and its providers")
        if not fabric.has_verbs_nodes:
            in_a_container = "start the container again with --device=/dev/infiniband"
            fix = Fix(in_a_container if host.container else "load the module ib_uverbs")
        summary = f"There are active RDMA ports, but {lacking} cannot be opened, {by_tcp}"
        yield RULE.found(severity, summary, [f"{fabric.active[0].label} is active."], fix)
    items = [item.partition(":")[0] for item in wanted.lstrip("=").split(",")]
    faulty = [port for port in chosen if port.device in items and not port.is_active]
    faulty += [port for port in _behind_their_like(fabric) if port in chosen and port not in faulty]
    if not fabric.active:  # An Ethernet port that is down is mostly a spare one.
        faulty += [
            port for port in chosen if port.link_layer == "InfiniBand" and port not in faulty
        ]
    if faulty:
        yield _of_ports(faulty, fabric, severity)


def _behind_their_like(fabric: Fabric) -> list[RdmaPort]:
    """Those of the fastest ports' model and link layer. Any other may be unused, or for storage."""
    best = max(fabric.active, key=lambda port: port.gbps, default=None)
    like = [
        p for p in fabric.ports if best and (p.model, p.link_layer) == (best.model, best.link_layer)
    ]
    behind = [port for port in like if best and (not port.is_active or port.gbps < best.gbps)]
    # Half of many are down by design, where each card has two ports and one is cabled.
    return behind if 2 * len(behind) < len(like) or len(like) == 2 else []


def _of_ports(faulty: list[RdmaPort], fabric: Fabric, severity: Severity) -> Finding:
    fastest = max((port.gbps for port in fabric.active), default=0)
    evidence = [
        f"{port.label} runs at {port.gbps:g} Gb/s, and others of its kind at {fastest:g}."
        if port.is_active
        else f"{port.label} is {port.state}: {_STATES.get(port.physical_state, 'it has no link')}."
        for port in faulty
    ]
    fixes = [_HAVE_IT_MENDED]
    if slow := [port.label for port in faulty if port.is_active]:  # NCCL skips one that is down.
        fixes.append(
            Fix("until then, leave it out", [SetEnv("NCCL_IB_HCA", "^=" + ",".join(slow))])
        )
    names = ", ".join(port.device for port in faulty)
    verb = "is" if len(faulty) == 1 else "are"
    return RULE.found(
        severity, f"Of the RDMA ports, {names} {verb} down or slow.", evidence, *fixes
    )


@check(RULE, ("allreduce",))
def in_a_collective(collective: Collective) -> Verdicts:
    if collective.helped_by == "NCCL_IB_DISABLE":
        yield RULE.reported(
            "The collective fails as it stands, and works with NCCL_IB_DISABLE=1.",
            ["NCCL_P2P_DISABLE=1 did not help."],
            WITHOUT_RDMA,
            ASK_NCCL,
        )


@ticket_check(RULE)
def in_ibstat(fabric: Fabric, pasted: Listing) -> Verdicts:
    """Only a pasted ticket has a `Listing`, so asking for one keeps this check off a report."""
    if faulty := _behind_their_like(fabric):
        yield _of_ports(faulty, fabric, "warning")


@ticket_check(RULE)
def in_a_log(ticket: Ticket, story: Story) -> Verdicts:
    choose_the_gid = Fix(
        "on RoCE, let NCCL 2.21 or later choose the GID. Before that, set this to the RoCE v2 "
        "index that show_gids lists, often 3",
        [SetEnv("NCCL_IB_GID_INDEX", None)],
    )
    if quote := fault_shown(ticket, story, CANNOT_CONNECT):
        one_layer = Fix("name ports of one link layer in NCCL_IB_HCA")
        fix = one_layer if "incompatible" in quote else choose_the_gid
        yield RULE.reported("NCCL could not connect two RDMA ports.", [quote], fix, WITHOUT_RDMA)
    elif quote := fault_shown(ticket, story, CANNOT_REGISTER):
        fix = Fix(
            "do without GPUDirect, which is the usual cause", [SetEnv("NCCL_NET_GDR_LEVEL", "LOC")]
        )
        yield RULE.reported("The RDMA adapter refused NCCL's buffers.", [quote], fix, WITHOUT_RDMA)
    elif quote := wait_shown(ticket, story, RETRIES_RAN_OUT):
        yield RULE.reported(
            "An RDMA transfer failed. The fabric lost it, or the rank at its other end had died.",
            [quote],
            Fix("read that peer's log, and compare the ports of both nodes", [["ibstat"]]),
            choose_the_gid,
            WITHOUT_RDMA,
        )
