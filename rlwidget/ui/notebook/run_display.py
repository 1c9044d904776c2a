"""A run's place in a notebook: the sink that feeds its view, and the cell hooks around it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...common.pacing import Pace
from ...recording.store import Recording
from ...watching.session import BaseSession, Fresh
from . import hosts

if TYPE_CHECKING:
    from .run_view import RunView


class RunDisplay:
    """The view is made when it is first shown. A loaded run has no session."""

    lost = "The view cannot be updated"

    def __init__(self, recording: Recording, session: BaseSession | None) -> None:
        self._recording, self._session = recording, session
        self._view: RunView | None = None
        self._cell_push_pace = Pace(0.5, 0.02)
        if session:
            session.sinks.append(self)
            hosts.after_each_cell(self._after_cell)
            if hosts.needs_pushes_from_the_cell():
                session.target.log.on_milestone = self._push_from_the_cell

    def update(self, recording: Recording, *, at_once: bool) -> None:
        if view := self._view:
            view.push(at_once=at_once)
        if recording.ended:
            hosts.not_after_each_cell(self._after_cell)

    def _after_cell(self, *_: object) -> None:
        """Its notebook may be saved now, so leave the view and the file current."""
        if self._session:
            self._session.catch_up(Fresh.FINDINGS | Fresh.SINKS)
        if self._view and hosts.needs_pushes_from_the_cell():
            self._view.push(resend=True)

    def _push_from_the_cell(self) -> None:
        view, lock = self._view, self._recording.lock
        is_due = self._cell_push_pace.is_due or self._recording.ended
        if view and is_due and lock.acquire(blocking=False):  # training waits for nobody
            try:
                with self._cell_push_pace.running():
                    view.push(resend=True)
            finally:
                lock.release()

    def widget(self) -> RunView:
        if self._view is None:
            from .run_view import RunView

            self._view = RunView(self._recording)
            hosts.close_on_rerun(self._close)
        return self._view

    def show(self) -> None:
        if hosts.shows_widgets():
            self.widget()._show_once()  # noqa: SLF001  (a widget's public names are its users')

    def _close(self) -> None:
        if self._session:
            self._session.end()
        view, self._view = self._view, None
        if view:
            view.close()
