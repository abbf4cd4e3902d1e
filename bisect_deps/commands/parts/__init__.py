"""What the commands share: building the parts, and passing on what those have to say."""
