"""Shows a search as it goes."""

from ...search.search import Search
from ...search.sweeps.search import SweepSearch
from ..state.search import state_of
from ..static.assets import to_json
from ..static.summary import search_summary
from ..text.search import search_text
from . import hosts
from .view import View


class SearchView(View):
    def __init__(self, search: Search | SweepSearch) -> None:
        super().__init__("search")
        self._search, search.on_change = search, self._publish
        self._publish()
        hosts.close_on_rerun(self.close)
        self._show()

    def _publish(self) -> None:
        state = state_of(self._search)
        self._state = to_json(state)
        self._set_summary(search_summary(state), search_text(state))
