from flask import Flask
from flask_jwt_extended import JWTManager, create_access_token

app = Flask(__name__)
app.secret_key = "example"
JWTManager(app)
with app.app_context():
    assert create_access_token("ada").count(".") == 2
