import jinja2

assert jinja2.Template("Dear {{ name }}").render(name="Ada") == "Dear Ada"
