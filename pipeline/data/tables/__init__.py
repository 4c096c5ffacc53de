"""Read rows from CSV, TSV, JSON, JSON Lines and Parquet files."""
