"""Why a loader's workers die, and what they need."""
