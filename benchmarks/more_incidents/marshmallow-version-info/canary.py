import celery, flask, redis, requests, structlog

from environs import Env

assert Env().int("SHOP_WORKER_COUNT", 4) == 4
