"""What the front end is sent. `schema.py` declares it."""
