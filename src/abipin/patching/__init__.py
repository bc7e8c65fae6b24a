"""Planning, proving and serving a channel's repodata patch."""
