"""What each workbook format holds beyond the values that calamine reads."""
