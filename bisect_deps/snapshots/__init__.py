"""What was installed on a side.

`sides.read_side` opens a side (`opening.py`), tells its format from its content (`recognition.py`), and hands it to
that format's reader (`formats/`). A reader gets a `Document` and a `Target`, and fills a `Collector`.
"""
