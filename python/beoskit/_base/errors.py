"""What beoskit raises and warns of."""


class InputError(ValueError):
    """An argument, file or setting that beoskit cannot use. The message says what to change."""


class ModelError(InputError):
    """Torch's own error in a user's model or loss, which is its cause."""


class NotFiniteError(InputError):
    """A NaN or Inf, given or met."""


class DamagedFileError(InputError):
    """A stored file that is not as beoskit wrote it."""


class CheckpointError(InputError):
    """A checkpoint that this run cannot resume from."""


class BeoskitWarning(UserWarning):
    """A result that needs care, such as a diverged run or an unconverged eigenvalue."""
