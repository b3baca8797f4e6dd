"""PowerTrip: which sites to train on, and how many, round by round.

The public names are listed in `__init__.pyi`. Each is loaded when it is first used, and torch only for training.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
