"""The family, coding and support of each variable, and the coded contrast."""
