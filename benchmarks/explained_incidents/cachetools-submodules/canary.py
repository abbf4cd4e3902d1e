from cachetools.ttl import TTLCache

cache = TTLCache(maxsize=8, ttl=600)
cache["city"] = "Oslo"
assert "city" in cache
