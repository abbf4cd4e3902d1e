import celery, flask, jsonschema, redis, sentry_sdk, structlog

from flask_jwt_extended import JWTManager, create_access_token, jwt_required

app = flask.Flask("app")
app.config["JWT_SECRET_KEY"] = "x" * 32
JWTManager(app)
app.get("/")(jwt_required()(lambda: "ok"))
with app.app_context():
    token = create_access_token(identity=7)
assert app.test_client().get("/", headers={"Authorization": f"Bearer {token}"}).status_code == 200
