from datetime import time

from babel.dates import format_time

assert format_time(time(18, 45), "short", locale="en_US") == "6:45 PM"
