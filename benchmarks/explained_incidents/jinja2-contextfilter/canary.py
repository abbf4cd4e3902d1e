from jinja2 import Environment, contextfilter

environment = Environment()
environment.filters["priced"] = contextfilter(lambda context, amount: f"{amount} {context['currency']}")
assert environment.from_string("{{ 5 | priced }}").render(currency="EUR") == "5 EUR"
