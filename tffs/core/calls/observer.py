"""How the cache, which lies above the directories, hears what their listings show."""

from collections.abc import Sequence

from tffs.base import Stat


class ListingObserver:
    """This one ignores them."""

    def before_listing(self) -> float:
        """Return the moment to pass to `after_listing`."""
        return 0.0

    def after_listing(
        self, began: float, start: str, entries: Sequence[tuple[str, Stat | None]], *, is_whole: bool, is_deep: bool
    ) -> None:
        """`entries` are paths that begin with `start`. Unless `is_deep`, a directory stands for what lies below it."""
