import sys

import aiofiles, aiohttp, jinja2, marshmallow, redis, structlog

from yarl import URL

endpoint = str(URL("https://api.example.com") / "orders" / "")
print(endpoint)
sys.exit(endpoint != "https://api.example.com/orders/")
