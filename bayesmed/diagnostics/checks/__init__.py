"""One module for each flag. Each implements ``base.DiagnosticCheck`` as ``run_check``."""
