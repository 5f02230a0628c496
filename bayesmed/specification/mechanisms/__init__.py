"""Missingness mechanisms. To add one, subclass ``base.Mechanism`` and list it in ``registry``."""
