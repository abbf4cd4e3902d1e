"""Mix -> venv -> canary -> verdict.

uv installs each release once, into a store. A slot's venv is made of copies from there, so a canary can spoil neither
the store nor uv's cache, and between trials only what differs is copied.
"""
