"""Shell completion, through the protocol that the shells use."""

import os
import shlex

import pytest

from tests.e2e.rig import DOCTOR, doctor, execute

PATH = os.pathsep.join([os.path.dirname(DOCTOR), os.environ["PATH"]])


def offered_by_bash(line, setup='eval "$(accel-doctor --show-completion)"', **variables):
    """Calls the function that the script registers, as bash does when Tab is pressed."""
    words = ["accel-doctor", *line.split(" ")]
    script = f"""{setup}
        COMP_WORDS=({shlex.join(words)}) COMP_CWORD={len(words) - 1}
        read -r _ _ _ _ function _ < <(complete -p accel-doctor)
        "$function" accel-doctor
        echo "${{COMPREPLY[@]}}"
    """
    result = execute(["bash", "-c", script], env={"PATH": PATH, **variables})
    assert result.stderr == ""
    return result.stdout.split()


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("che", ["checkpoint", "checks"]),
        ("run --qu", ["--quick"]),
        ("ps --fail-on w", ["warning"]),
        ("run --only torch.driver-t", ["torch.driver-too-old"]),
        ("run --only torch,memory.lea", ["torch,memory.leaked"]),
        ("triage a.log --ignore memory.lea", ["memory.leaked"]),
        ("explain CUDA_VISIBLE", ["CUDA_VISIBLE_DEVICES"]),
        ("explain driver.fab", ["driver.fabric-manager"]),
        ("triage a.lo", []),  # The shell then offers files.
        ("nope --only torch.", []),
    ],
)
def test_bash_offers(line, expected):
    assert offered_by_bash(line) == expected


def test_a_group_is_offered_before_its_ids():
    group, *ids = offered_by_bash("run --ignore memor")
    assert (group, "memory.leaked" in ids) == ("memory", True)


def test_the_installed_script_completes(tmp_path):
    setup = "accel-doctor --install-completion >/dev/null; source ~/.bashrc"
    assert offered_by_bash("tri", setup, HOME=str(tmp_path)) == ["triage"]


@pytest.mark.parametrize("shell", ["zsh", "fish", "powershell"])
def test_other_shells_get_an_id_with_its_title(shell):
    variables = {
        "_ACCEL_DOCTOR_COMPLETE": f"complete_{shell}",
        "_TYPER_COMPLETE_ARGS": "accel-doctor run --only checkpoint.corr",
        "_TYPER_COMPLETE_WORD_TO_COMPLETE": "checkpoint.corr",
        "_TYPER_COMPLETE_FISH_ACTION": "get-args",
    }
    offered = doctor(env=variables).stdout
    assert "checkpoint.corrupt" in offered
    assert "not a whole checkpoint" in offered
