"""The validated arguments, the parsed formulas, and the rows and columns that they select."""
