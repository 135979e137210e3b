"""How a model came from a spec, so that it can be made again under other params."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Protocol, TypeVar

Made = TypeVar("Made", covariant=True)


class Recipe(Protocol[Made]):
    """A spec that has been read, with what was asked of it. `formats/loading.py` makes them."""

    @property
    def param_names(self) -> Collection[str]: ...

    def make(self, params: Mapping[str, Any]) -> Made:
        """The model with these params set, and the others as they were."""

    def posed(
        self, discount: float | None, horizon: int | None, criterion: str | None
    ) -> Recipe[Made]:
        """The recipe whose models are then asked this."""

    def contents(self) -> str:
        """Text that differs between recipes that may make different models."""
