"""The store of releases, and what is known from their files: contents, requirements and clashes."""
