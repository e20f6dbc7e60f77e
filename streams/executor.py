"""An executor that runs each call at once, in the caller's thread."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class _InlineExecutor(Executor):
    def submit(
        self, fn: Callable[_Arguments, _Result], /, *args: _Arguments.args, **kw: _Arguments.kwargs
    ) -> Future[_Result]:
        future: Future[_Result] = Future()
        future.set_result(fn(*args, **kw))
        return future


INLINE: Executor = _InlineExecutor()
