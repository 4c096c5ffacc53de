"""Score tables, the HTML report, model cards and graph inspection."""
