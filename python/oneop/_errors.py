"""The exceptions whose text is meant for users."""


class OneopError(RuntimeError):
    """Something that the user can put right. The command line prints it without a traceback."""


class LibraryError(OneopError):
    """A library is missing, damaged, wrongly declared or in conflict with another."""


class BuildError(OneopError):
    """A source folder did not compile."""


class ArgumentError(OneopError, ValueError):
    """An operator refused an argument.

    Through `torch.ops` the same message is a ValueError or a RuntimeError, depending on PyTorch's
    release. This is both.
    """


BEYOND_SECOND_ORDER = (
    "twice_differentiable() gives two orders of derivatives, of which at most one is forward mode"
)
