"""The one error that a file can cause."""


class FormatError(Exception):
    """A file or store is damaged, is not lshdb's, or needs a later version."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise FormatError(problem)
