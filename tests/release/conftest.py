from build_support import own_cache

__all__ = ["own_cache"]
