from flask import Flask, request

app = Flask(__name__)


@app.get("/search")
def search():
    return {"term": (request.json or request.args)["term"]}


assert app.test_client().get("/search?term=tea").status_code == 200
