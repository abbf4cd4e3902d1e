"""What the editor of scripts needs to know about shell: statements, install commands, and the guard."""
