"""The packages of the optional extra, imported when first needed."""

import importlib
from typing import Any

from samehand.models.errors import UserError


class MissingExtraError(UserError):
    """A package of the optional extra is not installed."""


def optional(module: str) -> Any:
    """Import a module of the optional extra, or raise `MissingExtraError`."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise MissingExtraError(
            f"{package} is not installed; pip install '.[methods]' in a clone adds it"
        ) from error
