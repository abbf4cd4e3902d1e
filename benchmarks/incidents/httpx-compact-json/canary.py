import celery, flask, jsonschema, redis, sentry_sdk, structlog

import json

import httpx

payload = {"amount": 1, "currency": "EUR"}
signed = json.dumps(payload).encode()
sent = httpx.Request("POST", "https://api.example", json=payload).read()
raise SystemExit(0 if sent == signed else "the signature does not match the body")
