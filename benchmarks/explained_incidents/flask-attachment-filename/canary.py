from io import BytesIO

from flask import Flask, send_file

with Flask(__name__).test_request_context():
    response = send_file(BytesIO(b"a,b"), as_attachment=True, attachment_filename="report.csv")
assert "report.csv" in response.headers["Content-Disposition"]
