"""The built-in checks. Like any plugin, they use only `api`, `facts` and `knowledge`."""

# Findings of one severity keep this order: from the hardware up to the framework.
SUBMODULES = (
    "overview",
    "tickets",
    "nvidia",
    "vendors",
    "interpreter",
    "pytorch",
    "frameworks",
    "memory",
    "dataloader",
    "devices",
    "variables",
    "script",
    "checkpoint",
    "plugin.failed",
)
USED_BY = {
    **dict.fromkeys(("overview", "interpreter", "frameworks", "script"), ("run",)),
    "pytorch": ("run", "triage"),
    **dict.fromkeys(("nvidia", "vendors", "memory"), ("run", "ps", "triage")),
    "devices": ("run", "ps"),
    "dataloader": ("run", "dataloader"),
    "variables": ("explain",),
    "checkpoint": ("checkpoint",),
    "tickets": ("triage",),
}
