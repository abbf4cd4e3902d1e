"""What a release's own texts say of it: the changelog's entry for a failure, and how the project spells its tags.

`sections` finds the text about some releases, `entries` cuts it up, and `matching` picks the entry to quote.
"""
