"""Before the run: settings under an old name, or under one that RLlib does not know."""

from ...common.findings import Fix
from ...common.settings import settings_fix
from ...common.words import listing
from ...planning.outcome import Outcome
from ...planning.source import UnknownKey
from ..diagnosis import Diagnosis


def _renaming(keys: list[UnknownKey]) -> dict[str, object]:
    return {one.meant: one.value for one in keys if one.meant}


def renamed_setting(outcome: Outcome) -> Diagnosis | None:
    old = [one for one in outcome.source.unknown_keys if one.is_old_name]
    if not old:
        return None
    message = (
        f"{listing((f'{one.key} is now {one.meant}' for one in old), most=12)}. This plan "
        "uses the new names; RLlib ignores or refuses most old ones."
    )
    options = [settings_fix("Use the new names", **_renaming(old))]
    return Diagnosis("renamed-setting", "warning", message, options)


def unknown_setting(outcome: Outcome) -> Diagnosis | None:
    unknown = [one for one in outcome.source.unknown_keys if not one.is_old_name]
    if not unknown:
        return None
    names = listing(
        f"{one.key!r}" + (f" (did you mean {one.meant}?)" if one.meant else "") for one in unknown
    )
    message = f"RLlib has no setting {names}, so it has no effect unless your own code reads it."
    if not (renaming := _renaming(unknown)):
        return Diagnosis("unknown-setting", "info", message)
    # With a key left over the finding stays, so the rename is only a line to run.
    settings = renaming if all(one.meant for one in unknown) else None
    fix = Fix(f"Set {listing(renaming)} instead", settings, outcome.source.python(renaming))
    return Diagnosis("unknown-setting", "warning", message, [fix])
