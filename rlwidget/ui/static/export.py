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
<main id="view"></main>
<script type="application/json" id="traits">{traits}</script>
<script type="module">
import widget from "data:text/javascript;base64,{bundle}";
const traits = JSON.parse(document.getElementById("traits").textContent);
const model = {{ get: (name) => traits[name], on() {{}}, off() {{}}, send() {{}} }};
widget.render({{ model, el: document.getElementById("view") }});
</script>
</body>
</html>
"""


def export_page(title: str, kind: str, state: object, path: FilePath | None) -> str:
    # An escaped "<" can neither close the script nor open a comment in it.
    traits = to_json({"_kind": kind, "_state": to_json(state)}).replace("<", "\\u003c")
    code = base64.b64encode(bundle().encode()).decode()
    page = _PAGE.format(title=escape(f"{title} · rlwidget"), traits=traits, bundle=code)
    if path is not None:
        write_atomically(path, page.encode(errors="replace"))
    return page
