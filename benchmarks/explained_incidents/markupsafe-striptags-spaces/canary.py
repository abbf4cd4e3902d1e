import sys

import jinja2

summary = jinja2.Template("{{ body | striptags }}").render(body="<p>Tea</p> <hr> <p>time</p>")
if summary != "Tea time":
    sys.exit(1)
