"""Matplotlib figures. Each plot function takes ``ax=`` and returns the axes that it drew on."""
