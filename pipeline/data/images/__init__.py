"""Decode, index, deduplicate, transform and cache images."""
