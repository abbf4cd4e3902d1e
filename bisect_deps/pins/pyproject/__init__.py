"""What a pyproject.toml says, for its editor."""
