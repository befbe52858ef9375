"""The errors that Aionis raises. Each message is one line that names the cause and the fix."""


class AionisError(Exception):
    """Root of every deliberate error."""

    exit_code = 2


class InputError(AionisError, ValueError):
    """An argument, file or setting cannot be used."""


class NotFoundError(InputError):
    """An id or name matches nothing that the caller may see."""


class NoCandidateError(AionisError):
    """Guardrails left no candidate to pick."""

    exit_code = 3


class StoreError(AionisError):
    """The store cannot be read or written."""

    exit_code = 4


class AionisWarning(UserWarning):
    """Something was mended or left out, and the call still succeeded."""
