"""Excel workbooks.

openpyxl writes them. It does not read them here: its streaming reader shows neither merged cells nor
formulas that have no saved result, and would take all the time that a large import has.
"""
