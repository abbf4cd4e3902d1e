import markdown

assert "<p>Notes</p>" in markdown.markdown("Notes\n\n<!-- draft -- >\nMore")
