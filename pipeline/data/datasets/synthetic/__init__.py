"""Generate the synthetic demo data in the ROCO, SLAKE and UMLS formats."""
