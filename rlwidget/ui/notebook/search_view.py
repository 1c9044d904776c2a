"""Shows a search as it goes."""

from ...search.search import Search
from ..measurements import Measurements
from ..search_state import search_state, search_summary, search_text
from ..static.assets import to_json
from . import hosts
from .view import View


class SearchView(View):
    def __init__(self, search: Search) -> None:
        super().__init__("search")
        self._search, search.on_change = search, self._publish
        self._publish()
        hosts.close_on_rerun(self.close)
        self._show()

    def _publish(self) -> None:
        self._state = to_json(search_state(Measurements([self._search])))
        self._set_summary(search_summary(self._search), search_text(self._search))
