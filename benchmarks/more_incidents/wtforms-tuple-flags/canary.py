import flask, flask_login, redis, requests

from flask_wtf import FlaskForm
from wtforms import StringField, validators


class Recommended(validators.Optional):
    def __init__(self):
        super().__init__()
        self.field_flags = ("recommended",)


class ProductForm(FlaskForm):
    code = StringField(validators=[Recommended()])


app = flask.Flask("app")
app.config["SECRET_KEY"] = "x" * 32
with app.test_request_context():
    assert ProductForm().code.flags.recommended
