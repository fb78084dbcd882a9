"""The exceptions whose text is meant for users. A bad argument to an operator is a ValueError."""


class OneopError(RuntimeError):
    """Something that the user can put right. The command line prints it without a traceback."""


class LibraryError(OneopError):
    """A library is missing, damaged, wrongly declared or in conflict with another."""


class BuildError(OneopError):
    """A source folder did not compile."""
