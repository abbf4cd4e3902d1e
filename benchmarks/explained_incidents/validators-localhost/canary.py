import sys

import validators

if not validators.url("http://localhost:8000/health"):
    sys.exit(1)
