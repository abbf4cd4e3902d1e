import bs4, jinja2, mkdocs.config, requests, yaml

import markdown

lua = ["local stock = {", " " * 40 + "count = total", " " * 40 + "}"]
page = "\n".join(["# Stock", "", "```lua", *lua, "```"])
html = markdown.markdown(page, extensions=["toc", "pymdownx.superfences"])
assert bs4.BeautifulSoup(html, "html.parser").select(".highlight span")
