import httpx


def site(request):
    if request.url.path == "/old":
        return httpx.Response(301, headers={"Location": "/new"})
    return httpx.Response(200)


client = httpx.Client(transport=httpx.MockTransport(site))
assert client.get("http://example.com/old").status_code == 200
