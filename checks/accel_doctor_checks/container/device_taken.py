"""container.device-taken: another container holds this container's Ascend cards."""

from __future__ import annotations

from accel_doctor.api import Fix, Outcome, Rule, Verdicts, sign, ticket_check
from accel_doctor.facts.host import Environment, Host
from accel_doctor.facts.tickets import Failure, Ticket
from accel_doctor.facts.vendors import Stack
from accel_doctor_checks.common.symptoms import OF_AN_UNUSABLE_DEVICE
from accel_doctor_checks.common.vendor_stacks import for_each_stack

RULE = Rule(
    "container.device-taken",
    "Another container holds this container's Ascend cards",
    symptom='"dcmi model initialized failed, because the device is used. ret is -8020" from '
    "npu-smi.",
    cause="Ascend's driver lends a card to one container at a time. Error -8005 mostly means the "
    "same, but also comes when the device nodes cannot be opened, so alone in a log it is a "
    "warning.",
    fix="Start the container again with cards that no other has, or have that one stopped.",
    sources="vllm-project/vllm-ascend#2698; Ascend/cann-container-image#46.",
    explains=OF_AN_UNUSABLE_DEVICE,
    listed_after=("container.no-device", "device.permission"),
)
IN_USE = sign("because the device is used … 8020", "dcmi … failed … ret is -8020")
NOT_STARTED = sign("dcmi … failed … ret is -8005")
SUMMARY = "Another container holds the Ascend cards that this one was given."
LIKELY_SUMMARY = (
    "npu-smi cannot reach the cards. The usual cause is another container that holds them."
)
FIXES = (
    Fix("start the container again with a /dev/davinciN that no other container has"),
    Fix(
        "on the host, list the containers, and ask the owner of the one that has the card",
        [["docker", "ps"]],
    ),
)


@for_each_stack(RULE)
def on_this_machine(stack: Stack, host: Host, environment: Environment) -> Verdicts:
    nodes_open = stack.card_nodes and all(node.accessible for node in stack.nodes)
    has_manager = any(node.path in stack.vendor.control_nodes[:1] for node in stack.nodes)
    if stack.vendor.name != "ascend":
        yield Outcome.not_applicable("only Ascend's driver lends a card to one container")
    elif "-8020" in stack.problem:
        yield RULE.error(SUMMARY, [stack.problem], *FIXES)
    elif "-8005" in stack.problem and host.container and nodes_open and has_manager:
        evidence = [stack.problem, "The device nodes are here, and may be opened."]
        yield RULE.error(LIKELY_SUMMARY, evidence, *FIXES)
    elif stack.problem or stack.stall:
        yield Outcome.undetermined(stack.stall or stack.problem)


@ticket_check(RULE)
def in_a_log(ticket: Ticket, failure: Failure) -> Verdicts:
    if line := ticket.shows(IN_USE):
        yield RULE.reported(SUMMARY, [line], *FIXES)
    elif line := ticket.shows(NOT_STARTED):
        as_its_owner = Fix("if it runs as a user, add that user to the group HwHiAiUser")
        yield from failure.as_side_note(RULE.reported(LIKELY_SUMMARY, [line], *FIXES, as_its_owner))
