"""Trying packages as their users will: installed, imported, and with consumers built on them."""
