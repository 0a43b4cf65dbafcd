"""An installed plugin, and the context that its hooks are given for one mount."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pluggy
from pydantic import BaseModel, ValidationError

from regleta.errors import ConfigError, RegletaError, reason
from regleta.hookspecs import Access, MountContext, MountStatus
from regleta.settings import describe_problems
from regleta.settings.data_folder import DataFolder

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Surroundings:
    """What every mount's context is made from."""

    data_folder: DataFolder
    base_dir: Path
    mounts: Callable[[], list[MountStatus]]
    variables: Mapping[str, str] = field(repr=False)
    access: Access


@dataclass(frozen=True)
class Plugin:
    name: str
    error: str | None = None
    settings_model: type[BaseModel] | None = None
    _hooks: pluggy.HookRelay | None = None

    @property
    def hooks(self) -> pluggy.HookRelay:
        if self._hooks is None:
            raise RegletaError(self.error)
        return self._hooks

    @property
    def needs_settings(self) -> bool:
        try:
            self._validate({})
        except ConfigError:
            return True
        except Exception:
            return False  # The model itself is at fault, and its mount will say so.
        return False

    def implements(self, hook: str) -> bool:
        return self._hooks is not None and bool(getattr(self._hooks, hook).get_hookimpls())

    def is_sample(self, mount: str, around: Surroundings) -> bool:
        """With no settings."""
        if not self.implements("regleta_is_sample"):
            return False
        try:
            return bool(self.hooks.regleta_is_sample(context=self.context(mount, {}, around)))
        except Exception as error:
            logger.error("Plugin %s cannot say if it serves a sample: %s", self.name, reason(error))
            return True

    def context(self, mount: str, settings: Mapping[str, Any], around: Surroundings) -> MountContext[Any]:
        checked = _with_absolute_paths(self._validate(settings), around.base_dir)
        return MountContext(
            mount,
            checked,
            around.data_folder.of_mount(mount),
            around.base_dir,
            around.mounts,
            around.variables,
            around.access,
        )

    def _validate(self, settings: Mapping[str, Any]) -> BaseModel | None:
        model = self.settings_model
        if model is None:
            if settings:
                raise ConfigError(f"Wrong settings: the plugin {self.name!r} takes none.")
            return None
        try:
            # Pydantic's default is to ignore a misspelt key.
            keeps_extra = model.model_config.get("extra") == "allow"
            return model.model_validate(dict(settings), extra=None if keeps_extra else "forbid")
        except ValidationError as error:
            sentences = [sentence for _, sentence in describe_problems(error, model)]
            raise ConfigError(f"Wrong settings: {' '.join(sentences)}") from None


def _with_absolute_paths(value: Any, base_dir: Path) -> Any:
    if isinstance(value, Path):
        return base_dir / value.expanduser()
    if isinstance(value, BaseModel):
        resolved = {name: _with_absolute_paths(item, base_dir) for name, item in value}
        changed = {name: item for name, item in resolved.items() if item != getattr(value, name)}
        return value.model_copy(update=changed)
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(_with_absolute_paths(item, base_dir) for item in value)
    if type(value) is dict:
        return {key: _with_absolute_paths(item, base_dir) for key, item in value.items()}
    return value
