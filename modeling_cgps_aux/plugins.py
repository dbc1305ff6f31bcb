"""Importing what may not be there: an optional extra, or a user's own `module:object`."""

import importlib
import os
import sys
from typing import Any

from .models.validation import InputError


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f'This needs {module}. In a clone of the project, run: pip install ".[{extra}]"'
        ) from error


def import_object(reference: str) -> Any:
    module_name, _, attribute = reference.partition(":")
    if not all(part.isidentifier() for part in (*module_name.split("."), attribute)):
        raise InputError(f"{reference!r} is not of the form module:object.")
    if os.getcwd() not in sys.path:  # a console script does not look in the working folder
        sys.path.append(os.getcwd())
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise InputError(f"Cannot import {reference}: {error}.") from error
    if not hasattr(module, attribute):
        raise InputError(f"Module {module_name} has no {attribute!r}.")
    return getattr(module, attribute)
