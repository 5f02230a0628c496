"""Parse formulas into terms, and expand terms into standardised design-matrix columns."""
