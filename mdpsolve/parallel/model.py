"""A model whose rows are for the ranks to hold, as rank 0 sees it."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

from mdpsolve.formats.loading import Overrides, is_spec, load
from mdpsolve.model.model import Model
from mdpsolve.parallel.sources import CannotPartition, RowSource, SpecSource
from mdpsolve.spec.reader import open_spec


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DistributedModel(Model):
    """A model that `solve` spreads over the ranks. Its transitions are in `source`, not in `rows`.

    Its solution is for reports: that model has no transitions either and, unless `with_q` or under
    a horizon, only the chosen and the tied pairs. So studies that go on to use one do not spread.
    """

    source: RowSource
    with_q: bool = False


def distributed(model: Model, with_q: bool) -> DistributedModel:
    """The model, to be solved by all the ranks. If rank 0 holds its rows, it will send them."""
    found = model if isinstance(model, DistributedModel) else _of_source(RowSource(model))
    return replace(found, with_q=with_q)


def load_distributed(path: str, params: Mapping[str, Any] | None = None, **options: Any) -> Model:
    """As `load`, but without the rows if the ranks can get those for themselves."""
    overrides = Overrides(*map(options.get, Overrides._fields))
    whole = partial(load, path, params=params, **options)
    if any(options[key] for key in options.keys() - Overrides._fields):
        return whole()
    if is_spec(path):
        draft = open_spec(path, params or {}, overrides != Overrides())
        if draft.form.is_timed or draft.form.is_implicit or not draft.form.builds_in_parts:
            return draft.model().posed(*overrides)
        return _of_source(SpecSource(draft, overrides))
    if params or not path.lower().endswith(".npz"):
        return whole()
    from mdpsolve.parallel.archive import ArchiveSource

    try:
        return _of_source(ArchiveSource(path, overrides))
    except CannotPartition as error:
        return read_whole(whole, error)


def read_whole(read: Callable[[], Model], why: CannotPartition) -> Model:
    """The notice follows the reading, which may yet refuse the file."""
    model = read()
    logging.getLogger("mdpsolve").info("%s is read whole by one rank: %s", model.file, why)
    return model


def _of_source(source: RowSource) -> DistributedModel:
    parts = {field.name: getattr(source.model, field.name) for field in fields(Model)}
    return DistributedModel(**parts, source=source)
