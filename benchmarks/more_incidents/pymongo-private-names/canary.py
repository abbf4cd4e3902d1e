import httpx, pydantic, redis, starlette.applications, structlog

from motor.motor_asyncio import AsyncIOMotorClient

client = AsyncIOMotorClient(connect=False)
assert client.shop.orders.full_name == "shop.orders"
