from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

assert TestClient(PlainTextResponse("up")).get("/").text == "up"
