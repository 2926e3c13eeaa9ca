"""What beoskit raises and warns of."""


class InputError(ValueError):
    """An argument, file or setting that beoskit cannot use. The message says what to change."""


class NotFiniteError(InputError):
    """A NaN or Inf, given or met."""


class CheckpointError(InputError):
    """A checkpoint that this run cannot resume from."""


class BeoskitWarning(UserWarning):
    """A result that needs care, such as a diverged run or an unconverged eigenvalue."""
