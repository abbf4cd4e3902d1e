"""What was installed on a side. `sides.py` recognises the format by content, and each format has its own reader."""
