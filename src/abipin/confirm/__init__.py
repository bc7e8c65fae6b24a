"""Really importing a consumer, and telling whose fault a failure is, under any contract."""
