import inspect

from accel_doctor.facts.checkpoints import CheckpointFile
from accel_doctor.facts.devices import Inventory
from accel_doctor.facts.tickets import Ticket
from tests import facts_page
from tests.machines import registry


def test_the_facts_page_is_current():
    assert facts_page.PATH.read_text(encoding="utf-8") == facts_page.page(), "run `make docs`"


def test_it_has_every_public_fact_that_a_parser_provides():
    page = facts_page.page()
    for fact in registry().parsers:
        if inspect.getmodule(fact).__name__.startswith("accel_doctor.facts."):
            assert f"### `{fact.__name__}`" in page


def test_a_fact_comes_from_a_ticket_only_if_all_that_it_needs_does():
    from_ticket = facts_page.facts_from(["ticket"])
    assert {Ticket, Inventory} <= from_ticket
    assert CheckpointFile not in from_ticket
