import sys

import dateutil.parser, flask, marshmallow, requests, slugify, structlog

import pycountry

destinations = ["France", "Japan", "Turkey", "Brazil"]
known = [name for name in destinations if pycountry.countries.get(name=name)]
print(f"{len(known)} of {len(destinations)} destinations have a code")
sys.exit(known != destinations)
