"""The package indexes: releases and publish times through httpx, resolving and installing through uv."""
