"""Read rows from CSV, TSV, JSON, JSON Lines, Parquet and Arrow files."""
