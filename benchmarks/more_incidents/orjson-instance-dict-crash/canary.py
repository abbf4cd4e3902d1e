import flask, jsonschema, redis, requests, structlog

import orjson


class Order:
    def __init__(self):
        self.number = 7
        self.items = 2


app = flask.Flask("app")
app.get("/order")(lambda: orjson.dumps(vars(Order())))
assert app.test_client().get("/order").data == b'{"number":7,"items":2}'
