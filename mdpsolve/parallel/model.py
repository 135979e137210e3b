"""A model whose rows are for the ranks to hold, as rank 0 sees it."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from mdpsolve.formats.loading import Overrides, is_spec, load, load_program
from mdpsolve.model.model import Model
from mdpsolve.model.transitions import Storage
from mdpsolve.parallel.sources import CannotPartition, RowSource, SpecSource
from mdpsolve.spec.reader import open_spec
from mdpsolve.support.errors import TooLarge
from mdpsolve.support.files import FilePath


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DistributedModel(Model):
    """A model that `solve` spreads over the ranks. Its transitions are in `source`, not in `rows`.

    Its solution is for reports: that model has no transitions either and, unless `with_q` or under
    a horizon, only the chosen and the tied pairs. So studies that go on to use one do not spread.
    """

    source: RowSource
    with_q: bool = False
    # For a staged spec: loads it as a matrix for the ranks to hold.
    as_matrix: Callable[[], Model] | None = None


def distributed(model: Model, with_q: bool) -> DistributedModel:
    """The model, to be solved by all the ranks. If rank 0 holds its rows, it will send them."""
    found = model if isinstance(model, DistributedModel) else _of_source(RowSource(model))
    return replace(found, with_q=with_q)


def load_distributed(path: str, params: Mapping[str, Any] | None = None, **options: Any) -> Model:
    """As `load`, but without the rows if the ranks can get those for themselves."""
    overrides = Overrides(*map(options.get, Overrides._fields))
    whole = partial(load, path, params=params, **options)
    if any(options[key] for key in options.keys() - {*Overrides._fields, "storage"}):
        return whole()
    storage = Storage.of(options.get("storage"))
    if is_spec(path):
        return _of_spec(load_program(path), params or {}, overrides, storage)
    if params or storage is Storage.STAGED or not path.lower().endswith(".npz"):
        return whole()
    from mdpsolve.parallel.archive import ArchiveSource

    try:
        return _of_source(ArchiveSource(path, overrides))
    except CannotPartition as error:
        return read_whole(whole, error)


def _of_spec(
    program: FilePath, params: Mapping[str, Any], overrides: Overrides, storage: Storage
) -> Model:
    draft = open_spec(program, params, overrides != Overrides())
    draft.prepare(storage, *overrides)
    form, as_matrix = draft.form, partial(_of_spec, program, params, overrides, Storage.MATRIX)
    try:
        implicit = form.is_implicit
    except TooLarge:
        if storage is not Storage.AUTO or form.time:
            raise
        # Every rank would hold all the stages, but only its own part of the matrix.
        return as_matrix()
    if implicit:
        return replace(_of_source(RowSource(draft.model().posed(*overrides))), as_matrix=as_matrix)
    if form.is_timed or storage is Storage.STAGED or not form.builds_in_parts:
        return draft.model().posed(*overrides)
    return _of_source(SpecSource(draft, overrides))


def read_whole(read: Callable[[], Model], why: CannotPartition) -> Model:
    """The notice follows the reading, which may yet refuse the file."""
    model = read()
    logging.getLogger("mdpsolve").info("%s is read whole by one rank: %s", model.file, why)
    return model


def _of_source(source: RowSource) -> DistributedModel:
    parts = {field.name: getattr(source.model, field.name) for field in fields(Model)}
    return DistributedModel(**parts, source=source)
