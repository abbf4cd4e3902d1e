"""Where trials run: on this machine or on a Ray cluster, and on which GPUs."""
