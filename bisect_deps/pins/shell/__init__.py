"""What the editor of scripts needs to know about shell.

Reading goes from `words` and `scanner` (or `dockerfile`) to a `Script`, and through `variables` to its `installs`.
`entries` finds their requirements, and `reach` says which installs can bring a package in. A guard is placed by
`guard_place`, aimed by `environment`, and written by `guard` and `version_check`.

`steps/` uses the same reading to say what a side resolves when `-r` names a script.
"""
