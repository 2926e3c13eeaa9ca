"""What beoskit raises and warns of."""


class InputError(ValueError):
    """An argument, file or setting that beoskit cannot use. The message says what to change."""


class InputTypeError(InputError, TypeError):
    """An argument of the wrong kind."""


class ModelError(InputError, NotImplementedError, TypeError, IndexError):
    """Torch's own error in a user's model or loss. It is still of each class that torch raises."""


class NotFiniteError(InputError):
    """A NaN or Inf, given or met."""


class DamagedFileError(InputError):
    """A stored file that is not as beoskit wrote it."""


class CheckpointError(InputError):
    """A checkpoint that this run cannot resume from."""


class BeoskitWarning(UserWarning):
    """A result that needs care, such as a diverged run or an unconverged eigenvalue."""


class TrainingWarning(BeoskitWarning):
    """What `train` says of its run. Commands and sweeps say it in their own reports instead."""
