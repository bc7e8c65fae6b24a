"""Local conda channels: indexing, applying patches, solving."""
