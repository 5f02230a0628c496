"""Exception and warning classes."""


class BayesmedError(ValueError):
    """Base class of all errors caused by invalid input."""


class DataError(BayesmedError):
    """The data frame or one of its columns is invalid."""


class SpecificationError(BayesmedError):
    """A formula or an argument does not describe a model that can be fitted."""


class LimitError(BayesmedError):
    """The problem exceeds a documented size limit."""


class FitError(BayesmedError):
    """The posterior could not be computed."""


class StorageError(BayesmedError):
    """A saved file is corrupt, has a newer format, or lacks the data that a call requires."""


class DiagnosticWarning(UserWarning):
    """A fit raised at least one diagnostic flag."""
