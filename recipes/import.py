"""Import a module, or several with commas between.

Usage: import:NAME
"""

import importlib
import sys

sys.path[0] = ""  # the user's directory, as with `python -c`
for name in sys.argv[1].split(","):
    importlib.import_module(name.strip())
