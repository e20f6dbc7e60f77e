"""samehand finds accounts that write like watched authors.

Each name is imported on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from samehand.library.calls import read as read
    from samehand.library.evaluation import evaluate as evaluate
    from samehand.library.likeness import compare as compare
    from samehand.library.likeness import crews as crews
    from samehand.library.likeness import similar as similar
    from samehand.library.scans import Monitor as Monitor
    from samehand.library.scans import scan as scan
    from samehand.models.errors import UserError as UserError
    from samehand.models.scorers.naive_bayes import BackgroundBayes as BackgroundBayes
    from samehand.models.scorers.ridge import ReplayRidge as ReplayRidge
else:  # hidden from type checkers, which would let any misspelt name pass
    _MODULES = {
        "read": "library.calls",
        "scan": "library.scans",
        "Monitor": "library.scans",
        "similar": "library.likeness",
        "crews": "library.likeness",
        "compare": "library.likeness",
        "evaluate": "library.evaluation",
        "BackgroundBayes": "models.scorers.naive_bayes",
        "ReplayRidge": "models.scorers.ridge",
        "UserError": "models.errors",
    }
    __all__ = [*_MODULES]

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'samehand' has no attribute {name!r}")
        return getattr(import_module(f"samehand.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]
