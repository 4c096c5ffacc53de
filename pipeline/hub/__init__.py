"""Saved models on the Hugging Face Hub."""
