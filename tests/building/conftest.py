from build_support import no_index, own_cache, released, workshop
from support import sealed

__all__ = ["no_index", "own_cache", "released", "sealed", "workshop"]
