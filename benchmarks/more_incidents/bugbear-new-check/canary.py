import flask
import requests
import structlog


class UpstreamError(Exception):
    def __init__(self, service, status):
        super().__init__(f"{service} answered {status}")


def fetch(url):
    response = requests.get(url, timeout=5)
    structlog.get_logger().info("fetched", url=url)
    if not response.ok:
        raise UpstreamError(url, response.status_code)
    return flask.jsonify(response.json())
