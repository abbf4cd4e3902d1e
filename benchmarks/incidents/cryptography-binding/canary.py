import celery, flask, jsonschema, redis, sentry_sdk, structlog

from OpenSSL import crypto
