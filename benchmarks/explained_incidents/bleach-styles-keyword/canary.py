import bleach

html = '<p style="color: red; top: 0">Hello</p>'
cleaned = bleach.clean(html, tags=["p"], attributes=["style"], styles=["color"])
assert cleaned == '<p style="color: red;">Hello</p>'
