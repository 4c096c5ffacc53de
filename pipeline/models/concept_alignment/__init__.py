"""Stage one: multi-modal concept alignment (MMCAP, section 3.2)."""
