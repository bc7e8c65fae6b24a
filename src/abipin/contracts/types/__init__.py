"""The one model of declared types, and their one comparison. It knows no language."""
