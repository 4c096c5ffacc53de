"""Predict answers with a saved model, and score saved predictions."""
