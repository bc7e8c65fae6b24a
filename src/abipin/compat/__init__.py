"""Whether a consumer fits a release, and what follows from that. It knows no kind of contract."""
