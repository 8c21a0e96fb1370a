"""What a fit leaves behind: frozen records, with no rows."""
