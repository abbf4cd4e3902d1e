import xmltodict

order = xmltodict.parse("<order><city>\n  Oslo\n</city></order>")
assert order == {"order": {"city": "Oslo"}}
