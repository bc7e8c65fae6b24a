from build_support import no_index, own_cache, released, workshop

__all__ = ["no_index", "own_cache", "released", "workshop"]
