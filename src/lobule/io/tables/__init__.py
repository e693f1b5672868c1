"""Tables as people save them, and as lobule writes them.

The names in __init__.pyi load on first use, since reading needs pandas and writing does not.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
