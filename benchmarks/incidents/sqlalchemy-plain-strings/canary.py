import celery, flask, jsonschema, redis, sentry_sdk, structlog

import pandas
import sqlalchemy

with sqlalchemy.create_engine("sqlite://").connect() as connection:
    assert len(pandas.read_sql("select 1", connection)) == 1
