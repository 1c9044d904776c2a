"""One HTML file with the front end and its state inside."""

import base64
from html import escape

from ...common.files import FilePath, write_atomically
from .assets import bundle, to_json

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; script-src 'unsafe-inline' data:; style-src 'unsafe-inline'">
<title>{title}</title>
</head>
<body style="max-width:1400px;margin:16px auto;padding:0 12px">
<main id="view"><div id="summary">{summary}</div></main>
<script type="application/json" id="traits">{traits}</script>
<script type="module">
import widget from "data:text/javascript;base64,{bundle}";
const traits = JSON.parse(document.getElementById("traits").textContent);
const model = {{ get: (name) => traits[name], on() {{}}, off() {{}}, send() {{}} }};
widget.render({{ model, el: document.getElementById("view") }});
document.getElementById("summary").remove();
</script>
</body>
</html>
"""


class Page(str):
    """A whole page, which must not fill the output of a cell that ends with it."""

    def __repr__(self) -> str:
        return f"<an HTML page of {len(self):,} characters>"


def export_page(title: str, kind: str, state: object, summary: str, path: FilePath | None) -> str:
    """The page shows the `summary` where its script cannot run."""
    # An escaped "<" can neither close the script nor open a comment in it.
    traits = to_json({"_kind": kind, "_state": to_json(state)}).replace("<", "\\u003c")
    code = base64.b64encode(bundle().encode()).decode()
    title = escape(f"{title} · rlwidget")
    page = _PAGE.format(title=title, summary=summary, traits=traits, bundle=code)
    if path is not None:
        write_atomically(path, page.encode(errors="replace"))
    return Page(page)
