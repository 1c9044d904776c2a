"""Shows a search as it goes."""

from ...search.search import Search
from ...search.sweeps.search import SweepSearch
from ..planner.measurements import Measurements
from ..state.search import search_state, search_summary, search_text
from ..state.sweep_search import layout_state, layout_summary, layout_text
from ..static.assets import to_json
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
        search = self._search
        if isinstance(search, SweepSearch):
            self._state = to_json(layout_state(search))
            self._set_summary(layout_summary(search), layout_text(search))
        else:
            self._state = to_json(search_state(Measurements([search])))
            self._set_summary(search_summary(search), search_text(search))
