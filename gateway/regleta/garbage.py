"""When the `regleta` command looks for garbage. At Python's own pace, that is a third of a short command."""

import atexit
import gc

_OBJECTS_PER_COLLECTION = 20_000


def collect_rarely() -> None:
    """Imports keep nearly all that they make, and the objects of a call die by themselves."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)


def overlook_the_libraries() -> None:
    """Spares the exit from taking them apart. It comes before any plugin, whose files the exit must close."""
    if not gc.get_freeze_count():
        gc.freeze()


def pause_until_serving() -> None:
    gc.disable()


def resume() -> None:
    """What start-up made stays until the exit, where a plugin's open files are still to be closed."""
    gc.freeze()
    atexit.register(gc.unfreeze)
    collect_rarely()
    gc.enable()
