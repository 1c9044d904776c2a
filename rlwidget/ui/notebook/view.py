"""The one widget. The front end draws it by its kind, from the state that it is sent."""

import uuid

import anywidget
import traitlets

from ..static.assets import bundle
from . import hosts


class View(anywidget.AnyWidget):  # type: ignore[misc]
    _esm = bundle()
    _kind = traitlets.Unicode().tag(sync=True)
    # JSON text: ipywidgets would walk every value of a dict, at each update.
    _state = traitlets.Unicode("null").tag(sync=True)
    _summary_class = traitlets.Unicode().tag(sync=True)

    def __init__(self, kind: str, **traits: object) -> None:
        name = f"rlwidget-summary-{uuid.uuid4().hex[:12]}"
        super().__init__(_kind=kind, _summary_class=name, **traits)
        self._summary = ("", "")
        self._summary_id: str | None = None
        self._shown_in: object = None

    def _summary_data(self) -> dict[str, str]:
        html, text = self._summary
        return {"text/html": f'<div class="{self._summary_class}">{html}</div>', "text/plain": text}

    def _set_summary(self, html: str, text: str) -> None:
        """What a saved or reloaded notebook shows. The front end hides it while it is there."""
        if (html, text) != self._summary:
            self._summary = html, text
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
