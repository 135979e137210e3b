"""Running another library's reader in a process of its own.

Compiled readers can crash on a damaged file, write to the terminal, and ignore Ctrl-C. Apart, they
do no harm, and all their memory is given back.
"""

import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from mdpsolve.support.errors import InputError
from mdpsolve.support.signals import before_termination

Result = TypeVar("Result")

_SERVE = "from mdpsolve.formats.isolation import serve; serve()"
# What to do if this process is told to end. Only the outermost `before_termination` takes effect.
_clean_ups: list[Callable[[], object]] = []


@contextmanager
def _ending_with(clean_up: Callable[[], object]) -> Iterator[None]:
    _clean_ups.append(clean_up)
    try:
        with before_termination(lambda: [each() for each in reversed(_clean_ups)]):
            yield
    finally:
        _clean_ups.remove(clean_up)
        clean_up()


@contextmanager
def scratch_folder() -> Iterator[str]:
    folder = tempfile.mkdtemp(prefix="mdpsolve-")
    with _ending_with(partial(shutil.rmtree, folder, ignore_errors=True)):
        yield folder


def isolated(call: Callable[[], Result], crashed: InputError) -> Result:
    """What the call returns or raises. It must be one that pickles."""
    places = os.pathsep.join(map(os.path.abspath, sys.path))
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", _SERVE],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": places, "OPENBLAS_NUM_THREADS": "1"},
    )
    with child, _ending_with(child.kill):
        answer = child.communicate(pickle.dumps(call))[0]
    if child.returncode:
        raise crashed
    result: Result | Exception = pickle.loads(answer)
    if isinstance(result, Exception):
        raise result
    return result


def serve() -> None:
    """The other process's side."""
    with open(os.dup(1), "wb") as answer:
        os.dup2(2, 1)
        try:
            result = pickle.load(sys.stdin.buffer)()
        except Exception as error:
            result = error
        pickle.dump(result, answer, pickle.HIGHEST_PROTOCOL)
    os._exit(0)  # freeing a large model piece by piece takes long
