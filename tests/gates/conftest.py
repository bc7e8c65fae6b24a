from support import sealed

__all__ = ["sealed"]
