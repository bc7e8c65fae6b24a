"""From verdicts and declarations to a range of releases, and to the edit of a pin."""
