from tests.rules.cases import Cases
from tests.support.files import saved

_PREFIXED = {"where": "", "prefixes": ["module."], "example": ["module.w", "w"], "collisions": []}
KEYS = (
    'Error(s) in loading state_dict for Net:\n Missing key(s) in state_dict: "{}". \n Unexpected '
    'key(s) in state_dict: "{}".'
)


class TestKeyPrefix(Cases):
    rule = "checkpoint.key-prefix"
    machines = (saved(prefixed=[_PREFIXED]),)
    near_miss_machines = (saved(prefixed=[_PREFIXED], written={"path": "out.pt"}),)
    logs = (
        KEYS.format("module.fc.weight", "fc.weight"),
        KEYS.format("fc.bias", "_orig_mod.fc.bias"),
    )
    near_miss_logs = (
        KEYS.format("module.fc.weight", "module.head.weight"),
        KEYS.format("a.bias", "b.bias"),
    )
