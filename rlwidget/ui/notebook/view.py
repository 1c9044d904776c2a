"""The one widget. The front end draws it by its kind, from the state that it is sent."""

import time
import uuid

import anywidget
import traitlets

from ..static.assets import bundle
from ..static.summary import dated
from . import hosts

# Where the kernel no longer knows a saved widget, Jupyter puts an error in its place: bare text,
# in the output before the summary.
_HIDE_MISSING_WIDGET = (
    "<style>.jp-OutputArea-child:has(+ .jp-OutputArea-child [class^=rlwidget-summary])"
    ":not(:has(> .jp-OutputArea-output > *)){display:none}</style>"
)


class View(anywidget.AnyWidget):  # type: ignore[misc]
    _esm = bundle()
    _kind = traitlets.Unicode().tag(sync=True)
    # JSON text: ipywidgets would walk every value of a dict, at each update.
    _state = traitlets.Unicode("null").tag(sync=True)
    _summary_class = traitlets.Unicode().tag(sync=True)
    _comm_id = traitlets.Unicode().tag(sync=True)  # to ask the host whether it is still open

    def __init__(self, kind: str) -> None:
        own = uuid.uuid4().hex
        name = f"rlwidget-summary-{own[:12]}"
        super().__init__(model_id=own, _comm_id=own, _kind=kind, _summary_class=name)
        self._summary, self._summary_at = ("", ""), 0.0
        self._summary_id: str | None = None
        self._shown_in: object = None

    def _summary_data(self) -> dict[str, str]:
        html, text = dated(*self._summary, self._summary_at)
        html = f'<div class="{self._summary_class}">{html}{_HIDE_MISSING_WIDGET}</div>'
        return {"text/html": html, "text/plain": text}

    def _set_summary(self, html: str, text: str, at: float | None = None) -> None:
        """What a saved or reloaded notebook shows. The front end hides it while it is there.

        It cannot update there, so it carries its time: `at`, or else now.
        """
        if (html, text) != self._summary:
            self._summary, self._summary_at = (html, text), time.time() if at is None else at
            if self._summary_id:
                from IPython.display import update_display

                update_display(self._summary_data(), raw=True, display_id=self._summary_id)

    def _show(self) -> None:
        if marimo := hosts.marimo():
            marimo.output.append(self)
            return
        from IPython.display import display

        self._shown_in, self._summary_id = hosts.execution(), self._summary_class
        data, metadata = self._repr_mimebundle_()
        # Without a live widget, the summary below is all that there is to see.
        display({**data, "text/plain": ""}, metadata=metadata, raw=True)
        display(self._summary_data(), raw=True, display_id=self._summary_id)

    def _show_once(self) -> None:
        """A view that has shown itself may also be its cell's last expression."""
        if self._shown_in is None or self._shown_in != hosts.execution():
            self._show()

    def close(self) -> None:
        if getattr(self, "comm", None) is not None:
            self.layout.close()
        super().close()
