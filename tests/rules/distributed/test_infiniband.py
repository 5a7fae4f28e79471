import pytest

from tests.machines import Machine
from tests.rules.cases import Cases
from tests.support.networks import (
    DOWN,
    HANGS,
    attempt,
    port,
    reduced,
    warned,
    with_ports,
)

UP = [port(number) for number in range(3)]
SLOW = port(3, rate="100 Gb/sec (1X NDR)")


def ibstat(*states):
    return "".join(
        f"CA 'mlx5_{number}'\n\tCA type: MT4129\n\tPort 1:\n\t\tState: {state}\n\t\tPhysical "
        "state: "
        f"{'LinkUp' if state == 'Active' else 'Polling'}\n\t\tRate: 400\n\t\tLink layer: "
        "InfiniBand\n"
        for number, state in enumerate(states)
    )


class TestInfiniband(Cases):
    rule = "distributed.infiniband"
    machines = (
        with_ports(Machine(), *UP, port(3, **DOWN)),
        with_ports(Machine(), *UP, SLOW),
        with_ports(Machine(), port(0, **DOWN)),
        with_ports(Machine()).env(NCCL_IB_HCA="mlx4"),
        with_ports(Machine(), *UP, port(3, **DOWN, model="MT4125")).env(
            NCCL_IB_HCA="=mlx5_0,mlx5_3"
        ),
        with_ports(Machine(), verbs_nodes=False),
        with_ports(Machine(), verbs_library=False),
        reduced(
            Machine(),
            first=attempt(*[HANGS] * 3),
            NCCL_P2P_DISABLE=attempt(*[HANGS] * 3),
            NCCL_IB_DISABLE=attempt({}, {}, {}),
        ),
    )
    near_miss_machines = (
        with_ports(Machine()),
        with_ports(Machine(), *UP, port(3, **DOWN), nodes=None),
        with_ports(Machine(), *UP, port(3, **DOWN, model="MT4125", link_layer="Ethernet")),
        with_ports(Machine(), *UP, *(port(number, **DOWN) for number in (3, 4, 5))),
        with_ports(Machine(), *UP, SLOW).env(NCCL_IB_HCA="^=mlx5_3:1"),
    )
    logs = (
        warned("NET/IB : Got completion from peer 10.0.0.3<4> with error 12, opcode 0, len 0"),
        warned("NET/IB: Got completion from peer 10.0.0.3<4> with status=IBV_WC_RETRY_EXC_ERR(12)"),
        warned("Call to ibv_modify_qp failed with error No such device"),
        ibstat("Active", "Active", "Down"),
    )
    near_miss_logs = (
        "node1:7:7 [0] NCCL INFO NET/IB : No device found.",
        ibstat("Active", "Active"),
    )

    @pytest.mark.parametrize(
        ("ports", "nodes", "status"),
        [
            ((*UP, port(3, **DOWN)), None, "warning"),
            ((*UP, port(3, **DOWN)), 1, "ok"),
            ((port(0, **DOWN),), None, "ok"),
            ((port(0, **DOWN),), 2, "warning"),
            (UP, None, "ok"),
        ],
    )
    def test_the_gate_judges_the_ports_and_not_the_libraries(self, ports, nodes, status):
        machine = with_ports(Machine(), *ports, nodes=nodes, verbs_library=False)
        assert machine.set("request", hardware=True).diagnose()["status"] == status
