"""The metrics in details.json. `registry.py` lists them."""
